// TLS under a WebSocket, and towards an https:// proxy.
import { once } from 'node:events';
import { connect, createServer, type Server, type TLSSocket } from 'node:tls';
import { ignore, messageOf } from '../../util/errors.js';
import { formatEndpoint, serverNameOf, type Endpoint } from '../endpoint.js';
import type { Conn, SocketInfo } from './conn.js';
import { failure } from './failures.js';
import type { KeyPair } from './key-pair.js';
import { isShuttingDown, layeredOn } from './tcp.js';

const ALPNProtocols = ['http/1.1'];

/** The TCP socket does not know when TLS is shutting it down, and a reset at that time would leak it. */
const securedBy = (stream: TLSSocket, conn: Conn): Conn =>
  layeredOn(conn, {
    stream,
    transport: 'wss',
    reset: () => (isShuttingDown(stream) ? void stream.destroy() : conn.reset()),
  });

const MAX_SESSIONS = 64;
/** A peer connects for each request. Resuming a session spares both ends the certificate and its signature. */
const sessions = new Map<string, Buffer>();

export async function connectTls(conn: Conn, { host, port }: Endpoint): Promise<Conn> {
  const server = formatEndpoint({ host, port });
  if (!conn.stream.readable) throw failure('ETLS', 'it hung up before the TLS handshake');
  const stream = connect({
    socket: conn.stream,
    host,
    ...serverNameOf(host),
    ALPNProtocols,
    session: sessions.get(server),
    // This is the default, unless an environment variable turns it off.
    rejectUnauthorized: true,
  });
  // Node gives a session only once the certificate has been verified.
  stream.on('session', (session: Buffer) => {
    if (sessions.size >= MAX_SESSIONS) sessions.clear();
    sessions.set(server, session);
  });
  const closed = once(stream, 'close').then(() => Promise.reject(new Error('it hung up')));
  try {
    await Promise.race([once(stream.on('error', ignore), 'secureConnect'), closed]);
  } catch (error) {
    const { reason, library } = error as { reason?: string; library?: string };
    if (stream.authorizationError as Error | null)
      throw failure('ECERTIFICATE', 'its certificate is not accepted', error);
    throw failure('ETLS', 'the TLS handshake failed', library ? reason : messageOf(error));
  }
  const certificateEndsMs = stream.isSessionReused()
    ? undefined
    : Date.parse(stream.getPeerCertificate().valid_to);
  return layeredOn(securedBy(stream, conn), { certificateEndsMs });
}

const endsOf = (socket: SocketInfo): string =>
  [socket.remoteAddress, socket.remotePort, socket.localAddress, socket.localPort].join();

/** Does the server's side of handshakes, on sockets that another listener has accepted. */
export class TlsAcceptor {
  readonly pair: KeyPair;
  readonly #server: Server;
  /** Node does not say which TCP socket a TLS socket is on, so they are matched by their addresses. */
  readonly #waiting = new Map<string, (stream: TLSSocket) => void>();

  constructor(pair: KeyPair) {
    this.pair = pair;
    // The caller has its own timeout.
    const options = {
      cert: pair.cert,
      key: pair.key,
      ALPNProtocols,
      handshakeTimeout: 2 ** 31 - 1,
    };
    this.#server = createServer(options, (stream) => {
      stream.on('error', () => stream.destroy()).disableRenegotiation();
      const opened = this.#waiting.get(endsOf(stream));
      if (opened) opened(stream);
      else stream.destroy();
    }).on('tlsClientError', (_error, stream) => stream.destroy());
  }

  /** If the handshake fails, the socket closes and `opened` is not called. */
  accept(conn: Conn, opened: (secure: Conn) => void): void {
    const ends = endsOf(conn.socket);
    const forget = (): void => void this.#waiting.delete(ends);
    this.#waiting.set(ends, (stream) => {
      forget();
      conn.stream.off('close', forget);
      opened(securedBy(stream, conn));
    });
    // TLS inherits this. A peer that hangs up in mid-handshake would otherwise be waited for.
    conn.stream.allowHalfOpen = false;
    this.#server.emit('connection', conn.stream.once('close', forget));
  }
}
