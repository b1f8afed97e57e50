// Turns a bare connection into TLS 1.3 between two identity keys. Each path has its own handshake.
import type { Duplex } from 'node:stream';
import { connect, createSecureContext, createServer } from 'node:tls';
import type { ConnectionOptions, SecureContext, TLSSocket } from 'node:tls';
import { ignore } from '../../util/errors.js';
import type { Identity } from '../../wire/identity.js';
import { ProtocolError, StreamError } from '../errors.js';
import { decodeOpening, encodeOpening } from '../handshake.js';
import { credentialsOf } from './certificate.js';
import type { PathSocket } from './path.js';

const PROTOCOL = 'nodera-stream/1';
type Role = 'call' | 'answer';

/** Several full-size packets. A direct path that drops those then fails its handshake, before it has any data. */
const DIRECT_PADDING = Buffer.alloc(3000);

export function openingOf(role: Role, isDirect = false): Buffer {
  const fields = [Buffer.from(PROTOCOL), Buffer.from(role), Buffer.from('tls1.3')] as const;
  return encodeOpening(fields, isDirect ? DIRECT_PADDING : undefined);
}

export function isOpening(frame: Buffer, role: Role): boolean {
  const [protocol, theirRole] = decodeOpening(frame)?.map(String) ?? [];
  return protocol === PROTOCOL && theirRole === role;
}

export interface Encrypted extends PathSocket {
  readonly socket: TLSSocket;
  /** The key that the other end has proved, in X.509 form. The caller must decide whether it is the right one. */
  readonly publicKey: Buffer;
}

export class Encryption {
  readonly #options: Omit<ConnectionOptions, 'pskCallback'>;
  readonly #callerContext: SecureContext;

  constructor(identity: Identity) {
    this.#options = {
      ...credentialsOf(identity),
      minVersion: 'TLSv1.3',
      ciphers: 'TLS_AES_128_GCM_SHA256:TLS_CHACHA20_POLY1305_SHA256',
      sigalgs: 'ed25519',
      // Left to itself, OpenSSL may choose P-384, which makes a handshake several times as slow.
      ecdhCurve: 'X25519:P-256:P-384',
      // No authority vouches for these certificates. TLS still proves that each end holds its key.
      ca: [],
      rejectUnauthorized: false,
    };
    this.#callerContext = createSecureContext(this.#options);
  }

  /** `answer` is the host's first frame, which follows the caller's opening. */
  async asCaller(raw: Duplex, answer: Buffer): Promise<Encrypted> {
    if (!isOpening(answer, 'answer')) {
      throw new ProtocolError(
        'the host does not speak streams: it needs a channel, or { raw: true }',
      );
    }
    return secured(raw, (resolve, reject) => {
      const options = { ...this.#options, secureContext: this.#callerContext, socket: raw };
      const socket = connect(options, () => resolve(socket));
      socket.on('error', reject);
    });
  }

  /** Call it once the caller's opening has been read. */
  asHost(raw: Duplex, isDirect = false): Promise<Encrypted> {
    raw.write(openingOf('answer', isDirect));
    return secured(raw, (resolve, reject) => {
      // A server of its own has ticket keys of its own, so no session can be resumed without a new proof.
      const server = createServer({ ...this.#options, requestCert: true }, resolve);
      server.on('tlsClientError', reject).emit('connection', raw);
    });
  }
}

async function secured(
  raw: Duplex & { readonly bytesRead?: number },
  start: (resolve: (socket: TLSSocket) => void, reject: (cause?: unknown) => void) => void,
): Promise<Encrypted> {
  const socket = await new Promise<TLSSocket>((resolve, reject) => {
    const fail = (cause?: unknown): void => reject(new StreamError('closed', { cause }));
    if (raw.destroyed || raw.readableEnded) fail();
    else start(resolve, fail);
    raw.once('close', fail);
  });
  socket.on('error', ignore);
  const key = socket.getPeerX509Certificate()?.publicKey;
  if (key?.asymmetricKeyType !== 'ed25519') throw new StreamError('wrong-key');
  const publicKey = key.export({ type: 'spki', format: 'der' });
  return { socket, publicKey, bytesOnWire: () => raw.bytesRead ?? 0 };
}
