import type { Port } from './services.js';

/** What a substream has sent counts for half as much after this long. */
const HALF_LIFE_MS = 250;

/** Roughly what a socket and its objects need. */
export const SOCKET_COST_BYTES = 8 * 1024;

export interface SubstreamOwner {
  /** The most that one connection may have in flight towards this end just now. */
  readonly maxWindowBytes: number;
  /** How much input a connection keeps ready for its turn. */
  readonly readAheadBytes: number;
  /** The substream has something to send. `readBytes` is how much of that it has just read. */
  wantsTurn(substream: Substream, readBytes: number): void;
  /** Sends these ahead of all data. */
  sendFirst(...frames: Buffer[]): void;
  closed(substream: Substream): void;
}

/** One TCP connection, or the datagrams of one UDP sender. Substreams take turns in the stream. */
export abstract class Substream {
  readonly id: number;
  readonly port: Port;
  #recent = { bytes: 0, atMs: 0 };

  constructor(id: number, port: Port) {
    this.id = id;
    this.port = port;
  }

  abstract get heldBytes(): number;
  /** About how much it would send in an unlimited turn. It is 0 if it has nothing that it may send. */
  abstract get dueBytes(): number;
  /** False while its socket is being opened. */
  abstract get isAttached(): boolean;

  /** Takes a piece of payload. Returns false if the other end may not send it. */
  abstract receive(piece: Buffer): boolean;
  /** Takes any other frame of its own. Returns false if the other end may not send it. */
  abstract control(type: number, value: number): boolean;
  abstract reset(tellsOtherEnd: boolean, cause?: number): void;
  /** Passes its frames to `add`, for as long as `leftBytes` shows room. */
  protected abstract fill(add: (part: Buffer) => void, leftBytes: () => number): void;

  /** How much it has sent lately. */
  recentBytes(nowMs: number): number {
    return this.#recent.bytes / 2 ** ((nowMs - this.#recent.atMs) / HALF_LIFE_MS);
  }

  /** Appends its frames to `frames`, and returns their length, which is about `maxBytes` at most. */
  takeTurn(frames: Buffer[], maxBytes: number, nowMs = this.#recent.atMs): number {
    let bytes = 0;
    const add = (part: Buffer): void => {
      frames.push(part);
      bytes += part.length;
    };
    this.fill(add, () => maxBytes - bytes);
    this.#recent = { bytes: this.recentBytes(nowMs) + bytes, atMs: nowMs };
    return bytes;
  }
}
