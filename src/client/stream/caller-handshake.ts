// The calling end's handshakes. Each secures one connection, and joins it to the stream as its newest path.
import { randomBytes } from 'node:crypto';
import type { Duplex } from 'node:stream';
import type { Clock } from '../../util/clock.js';
import { Turns } from '../../util/turns.js';
import { sized } from '../../wire/bytes.js';
import type { NodeId } from '../../wire/ids.js';
import { keyIdOf } from '../../wire/key-id.js';
import { WireError, tryDecode } from '../../wire/rules.js';
import { ProtocolError, StreamError } from '../errors.js';
import { handshake, readFrame } from '../handshake.js';
import type { Encrypted, Encryption } from './encryption.js';
import { decodeMessage, encodeMessage, type Message, type Welcome } from './messages.js';
import type { PathInfo } from './path.js';
import { Session } from './session.js';

export interface Secured extends Encrypted {
  readonly info: PathInfo;
}

export interface CallerParts {
  readonly clock: Clock;
  readonly id: NodeId;
  readonly encryption: Encryption;
  /** `publicKey` may be left out if the id proves its key. */
  readonly target: { readonly id: NodeId; readonly publicKey?: Buffer | undefined };
  readonly token: Buffer;
  readonly resumeTimeoutMs?: number | undefined;
}

export class CallerHandshakes {
  /** Undefined until the host has accepted the stream. */
  session: Session | undefined;
  readonly #parts: CallerParts;
  readonly #stopped: AbortSignal;
  readonly #streamId = randomBytes(16).toString('hex');
  /** Hellos are sent one at a time, so that both ends agree on which path is the newest. */
  readonly #hellos = new Turns();
  #paths = 0;

  constructor(parts: CallerParts, stopped: AbortSignal) {
    this.#parts = parts;
    this.#stopped = stopped;
  }

  /** Resolves once the host has proved its key. `answer` is its first frame, if that has been read. */
  secure(raw: Duplex, info: PathInfo, answer?: Buffer): Promise<Secured> {
    const { clock, encryption, target } = this.#parts;
    return handshake(clock, raw, async () => {
      const encrypted = await encryption.asCaller(raw, answer ?? (await readFrame(raw)));
      const { publicKey } = encrypted;
      const isHost = target.publicKey?.equals(publicKey) ?? keyIdOf(publicKey) === target.id;
      if (!isHost) throw new StreamError('wrong-key');
      return { ...encrypted, info };
    });
  }

  /** `welcomed` is called just before the path is attached, and so before any of its frames is read. */
  join(secured: Secured, welcomed: (session: Session, welcome: Welcome) => void): Promise<Session> {
    const { clock, target, resumeTimeoutMs } = this.#parts;
    const { socket, publicKey, info } = secured;
    const greet = async (): Promise<Session> => {
      const welcome = await this.#sendHello(socket);
      const { maxBytes, maxDurationMs, received } = welcome;
      const remote = { id: target.id, publicKey };
      const session = (this.session ??= new Session(clock, 'caller', remote, resumeTimeoutMs));
      welcomed(session, welcome);
      session.attach(secured, { ...info, maxBytes, maxDurationMs }, received);
      if (this.#stopped.aborted) session.stopResuming();
      return session;
    };
    return this.#hellos.run(() => handshake(clock, socket, greet));
  }

  async #sendHello(socket: Duplex): Promise<Welcome> {
    const { id, token } = this.#parts;
    const path = this.session?.path;
    if (this.#stopped.aborted || (path?.info.direct && !path.isExpiring))
      throw new Error('the path is not needed');
    const hello: Message = {
      type: 'hello',
      stream: this.#streamId,
      path: this.#paths++,
      id,
      token: token.toString('hex'),
      received: this.session?.received ?? 0,
    };
    socket.write(sized(encodeMessage(hello)));
    const frame = await readFrame(socket);
    const decoded = tryDecode(() => decodeMessage(frame));
    const reply = decoded instanceof WireError ? undefined : decoded;
    if (reply?.type === 'welcome') return reply;
    if (reply?.type === 'finished') this.session?.confirmFinished();
    if (reply?.type !== 'refused') throw new ProtocolError('the host gave no welcome');
    const error = new StreamError(reply.reason);
    // While another path works, the refusal is from a second process with the host's key, and ends nothing.
    if (this.session?.path?.isSilent !== false) this.session?.fail(error);
    throw error;
  }
}
