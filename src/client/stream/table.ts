// A host's streams. Each new path starts a stream, or joins the one that it belongs to.
import type { Duplex } from 'node:stream';
import type { Clock } from '../../util/clock.js';
import { ignore } from '../../util/errors.js';
import { sized } from '../../wire/bytes.js';
import type { NodeId } from '../../wire/ids.js';
import { WireError, tryDecode } from '../../wire/rules.js';
import { ProtocolError } from '../errors.js';
import { readFrame } from '../handshake.js';
import type { Encrypted, Encryption } from './encryption.js';
import {
  decodeMessage,
  encodeMessage,
  type Hello,
  type Message,
  type Refusal,
} from './messages.js';
import type { PathInfo } from './path.js';
import { Session } from './session.js';

const MAX_FINISHED = 10_000;

export interface StreamTableParts {
  readonly clock: Clock;
  readonly encryption: Encryption;
  readonly direct: boolean;
  readonly resumeTimeoutMs?: number | undefined;
  relays(): readonly string[];
  /** Resolves to the id by which the caller is known, or to a refusal. */
  admit(claimed: NodeId, publicKey: Buffer, token: Buffer): Promise<{ id: NodeId } | Refusal>;
  opened(session: Session): void;
}

export class StreamTable {
  readonly #parts: StreamTableParts;
  /** By the caller's key and its name for the stream, so that no other key can resume one. */
  readonly #streams = new Map<string, { readonly session: Session; path: number }>();
  /** The latest streams that completed. A caller that missed the `bye` comes back, and is told `finished`. */
  readonly #finished = new Set<string>();
  #isStopped = false;

  constructor(parts: StreamTableParts) {
    this.#parts = parts;
  }

  /** Call it once the caller's opening has been read. If it rejects, `raw` must be destroyed. */
  async accept(raw: Duplex, info: PathInfo): Promise<void> {
    const encrypted = await this.#parts.encryption.asHost(raw, info.direct);
    const frame = await readFrame(encrypted.socket);
    const hello = tryDecode(() => decodeMessage(frame));
    if (hello instanceof WireError || hello?.type !== 'hello')
      throw new ProtocolError('the caller sent no hello');
    const reply = await this.#join(encrypted, hello, info);
    if (!reply) return;
    encrypted.socket.end(sized(encodeMessage(reply)));
    // The caller closes once it has read that.
    await readFrame(encrypted.socket).catch(ignore);
    raw.destroy();
  }

  /** Tells every caller where the host's reservation is now. With `leave`, their circuits will soon be cut. */
  announceRelays(leave: boolean): void {
    const relays = this.#parts.relays();
    for (const { session } of this.#streams.values())
      session.send({ type: 'relays', relays, leave });
  }

  stop(): void {
    this.#isStopped = true;
    for (const { session } of this.#streams.values()) session.stopResuming();
  }

  /** Attaches the path to its stream, or resolves to the message with which it is turned down. */
  async #join(encrypted: Encrypted, hello: Hello, info: PathInfo): Promise<Message | undefined> {
    const { socket, publicKey } = encrypted;
    const key = publicKey.toString('hex') + hello.stream;
    const token = Buffer.from(hello.token, 'hex');
    const admitted =
      hello.path === 0 ? await this.#parts.admit(hello.id, publicKey, token) : undefined;
    if (typeof admitted === 'string') return { type: 'refused', reason: admitted };
    if (this.#finished.has(key)) return { type: 'finished' };
    if (this.#isStopped || socket.destroyed) throw new Error('the path is not needed');
    const stream = this.#streams.get(key) ?? (admitted && this.#open(key, admitted.id, publicKey));
    if (!stream) return { type: 'refused', reason: 'unknown-stream' };
    if (hello.path <= stream.path) throw new Error('a later path has been opened');

    const { session } = stream;
    const { maxBytes = 0, maxDurationMs = 0, ...place } = info;
    const relays = this.#parts.relays();
    const terms = { maxBytes, maxDurationMs, relays, direct: this.#parts.direct };
    stream.path = hello.path;
    socket.write(sized(encodeMessage({ type: 'welcome', received: session.received, ...terms })));
    session.attach(encrypted, place, hello.received);
    if (!admitted) return undefined;
    session.stream.token = token;
    this.#parts.opened(session);
    return undefined;
  }

  #open(key: string, id: NodeId, publicKey: Buffer) {
    const { clock, resumeTimeoutMs } = this.#parts;
    const session = new Session(clock, 'host', { id, publicKey }, resumeTimeoutMs);
    const stream = { session, path: -1 };
    this.#streams.set(key, stream);
    // A stranger's reset must not crash a host that listens for no errors.
    session.stream.on('error', ignore);
    session.on('over', () => {
      this.#streams.delete(key);
      if (session.isComplete) this.#finished.add(key);
      const [oldest = ''] = this.#finished;
      if (this.#finished.size > MAX_FINISHED) this.#finished.delete(oldest);
    });
    return stream;
  }
}
