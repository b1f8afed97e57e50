import { Duplex } from 'node:stream';
import type { Clock, Timer } from '../../util/clock.js';
import { FLAG, PREFIX_BYTES, encodePacket } from '../../wire/frame.js';
import { KIND, type Pair } from '../../wire/message-types.js';
import { decodeBody, encodeMessage } from '../../wire/messages.js';
import { WireError, tryDecode } from '../../wire/rules.js';
import { RefusedError } from '../errors.js';
import { newRequest } from '../relay/connection.js';
import type { Callback } from '../stream/stream.js';

/** The first 22 bytes of a Nack are known in advance, except for the last byte of its length. */
const KNOWN_BYTES = 22;
const LENGTH_BYTE = 3;
/** Bytes that begin like a Nack count as the host's data if the rest does not follow in this time. */
const REST_OF_NACK_MS = 100;

export interface Service {
  readonly clock: Clock;
  explainsRefusals(): Promise<boolean>;
  refused(reason: string): void;
}

/**
 * The caller's end of a circuit. A service answers a call only to refuse it, so the first bytes
 * are either a Nack or the host's own. The host cannot forge one: it never sees the correlation id.
 */
export class RawCircuit extends Duplex {
  readonly #socket: Duplex;
  readonly #service: Service;
  readonly #nackStart: Buffer;
  /** The first bytes, which are held until it is clear whether they are a Nack. */
  #opening: Buffer | undefined = Buffer.alloc(0);
  #nackTimer: Timer | undefined;

  constructor(socket: Duplex, pair: Pair, service: Service) {
    super();
    this.#service = service;
    const request = newRequest();
    this.#socket = socket;
    this.#nackStart = encodePacket(KIND.nack, [], { ...request, flags: FLAG.response });
    socket.on('data', (chunk: Buffer) => this.#receive(chunk));
    socket.on('end', () => void this.#finish());
    socket.on('error', (error) => this.destroy(this.#opening ? new RefusedError('closed') : error));
    socket.write(encodeMessage('connect', pair, request));
  }

  override _read(): void {
    this.#socket.resume();
  }

  override _write(chunk: Buffer, _encoding: string, done: Callback): void {
    // A failed write is reported by the socket's own error, which may be a refusal.
    this.#socket.write(chunk, (error) => {
      if (!error) done();
    });
  }

  override _final(done: Callback): void {
    this.#socket.end(() => done());
  }

  override _destroy(error: Error | null, done: Callback): void {
    this.#nackTimer?.cancel();
    this.#socket.destroy();
    done(error);
  }

  #receive(chunk: Buffer): void {
    if (!this.#opening) {
      if (!this.push(chunk)) this.#socket.pause();
      return;
    }
    const opening = (this.#opening = Buffer.concat([this.#opening, chunk]));
    const couldBeNack = opening
      .subarray(0, KNOWN_BYTES)
      .every((byte, at) => at === LENGTH_BYTE || byte === this.#nackStart[at]);
    this.#nackTimer?.cancel();
    if (!couldBeNack) {
      this.#passOn();
    } else if (opening.length < KNOWN_BYTES) {
      this.#nackTimer = this.#service.clock.after(REST_OF_NACK_MS, () => this.#passOn());
    } else if (opening.length >= PREFIX_BYTES + opening.readUInt32BE()) {
      const nack = tryDecode(() => decodeBody('nack', opening.subarray(PREFIX_BYTES)));
      this.#refuse(nack instanceof WireError ? 'closed' : nack.detail);
    }
  }

  #passOn(): void {
    const opening = this.#opening;
    this.#opening = undefined;
    if (opening?.length) this.push(opening);
  }

  /** An end without data is the host's half-close, unless this service refuses calls silently. */
  async #finish(): Promise<void> {
    const isSilent = this.#opening?.length === 0;
    if (isSilent && !(await this.#service.explainsRefusals().catch(() => false))) {
      this.#refuse('closed');
    } else {
      this.#passOn();
      this.push(null);
    }
  }

  #refuse(reason: string): void {
    this.#service.refused(reason);
    this.destroy(new RefusedError(reason));
  }
}
