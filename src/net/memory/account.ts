import type { Duplex } from 'node:stream';
import type { Clock } from '../../util/clock.js';
import type { ListNode } from '../../util/linked-list.js';
import type { ShareKey } from '../shares.js';
import type { Conn, SocketInfo } from '../transport/conn.js';
import { rowKeyOf, type QueueSample } from './queues.js';

/** Smaller amounts, such as any ordinary request, are bounded by the connection limit instead. */
export const UNTRACKED_BYTES = 1024;
/** Linux's default limit on a send buffer. It caps the estimate of what was queued since the last sample. */
const MAX_SEND_QUEUE_BYTES = 4 * 1024 * 1024;
const MIN_WINDOW_BYTES = 128 * 1024;
/** Draining is not progress for this long after a backlog begins: it may just be filling the peer's buffer. */
const FILLING_MS = 1000;
/** TCP shows a slow reader's progress in large steps, which can be this far apart. */
export const PROGRESS_MS = 10_000;
/** Both sockets of an ended circuit must be released within 5 s, unless the peer is still reading. */
const LINGER_MS = 4500;
const MAX_LINGER_MS = 60_000;

/** The totals of all accounts. `MemoryGuard` keeps them. */
export interface Ledger {
  readonly clock: Clock;
  /** True while memory is short, so that each send queue is limited to what its peer reads soon. */
  readonly isPacing: boolean;
  /** `queueChange` is what the write added to the account's `queuedBytes`. */
  wrote(account: SocketAccount, bytes: number, queueChange: number): void;
  held(account: SocketAccount, heapChange: number): void;
  /** Returns true if the socket may be ended now, leaving its send queue for the kernel to deliver. */
  mayEnd(account: SocketAccount): boolean;
  forget(account: SocketAccount): void;
}

/** Tracks the bytes that wait for one socket: in the heap, and in the kernel's queues. */
export class SocketAccount {
  readonly conn: Conn;
  readonly stream: Duplex;
  share: ShareKey;
  /** The ledger sets this while it samples the account. */
  watched: ListNode<SocketAccount> | undefined;
  heapBytes = 0;
  /** The socket whose input is on its way to this one. Its receive queue is counted here. */
  source: SocketAccount = this;
  /** If true, the heap bytes and the source's receive queue are charged to the source's peer. */
  sourcePays = false;
  /** The kernel's queues at the last sample. */
  sendBytes = 0;
  receiveBytes = 0;
  /** Set whenever a sample shows that the peer has read from its backlog. The owner clears it. */
  hasDrained = false;
  /** The owner sets this while nothing is written, to learn whether the peer is still reading. */
  isQuiet = false;
  /** When the peer was last seen to take bytes that waited for it. */
  progressMs = -Infinity;
  readonly #ledger: Ledger;
  #rowKey: string | undefined;
  #writtenBytes = 0;
  /** The bytes handed to the kernel when the last finished sample began, and when the current one began. */
  #sampledBytes = 0;
  #samplingBytes = 0;
  #deliveredBytes = 0;
  /** While pacing, the send queue may hold this much. It follows the reader's speed. */
  #windowBytes = MIN_WINDOW_BYTES;
  /** When a sample first showed bytes in the send queue: ever, and since it was last empty. */
  #backlogSinceMs = Infinity;
  #waitingSinceMs = Infinity;
  #heldSinceMs = Infinity;
  #onWindow: (() => void) | undefined;
  #onEnd: (() => void) | undefined;

  constructor(ledger: Ledger, conn: Conn, share: ShareKey) {
    this.#ledger = ledger;
    this.conn = conn;
    this.stream = conn.stream;
    this.share = share;
  }

  get socket(): SocketInfo {
    return this.conn.socket;
  }

  /** An estimate of the send queue: the last sample, and what has been written since. */
  get queuedBytes(): number {
    return this.sendBytes + Math.min(this.#writtenBytes - this.#sampledBytes, MAX_SEND_QUEUE_BYTES);
  }

  get isProgressing(): boolean {
    return this.#ledger.clock.monotonicMs() - this.progressMs < PROGRESS_MS;
  }

  /** For how long bytes have waited, in the heap or the kernel, without any progress. */
  get stalledMs(): number {
    const sinceMs = Math.max(Math.min(this.#waitingSinceMs, this.#heldSinceMs), this.progressMs);
    return Math.max(0, this.#ledger.clock.monotonicMs() - sinceMs);
  }

  /** True if the writer should wait, with `afterWindow`, for the peer to read. */
  get isWindowFull(): boolean {
    return this.#ledger.isPacing && this.queuedBytes > this.#windowBytes;
  }

  /** True while a writer or a close waits for the next sample. */
  get awaitsSample(): boolean {
    return this.#onWindow !== undefined || this.#onEnd !== undefined;
  }

  write(data: Buffer): void {
    if (this.stream.destroyed) return;
    const before = this.queuedBytes;
    this.#writtenBytes += data.length;
    this.#ledger.wrote(this, data.length, this.queuedBytes - before);
    this.conn.meter?.wrote(data.length);
    this.stream.write(data);
  }

  /** Records how many bytes the heap holds for this socket now. */
  hold(bytes: number): void {
    const tracked = bytes < UNTRACKED_BYTES || this.stream.destroyed ? 0 : bytes;
    const change = tracked - this.heapBytes;
    this.heapBytes = tracked;
    if (change === 0) return;
    this.#heldSinceMs =
      tracked > 0 ? Math.min(this.#heldSinceMs, this.#ledger.clock.monotonicMs()) : Infinity;
    this.#ledger.held(this, change);
  }

  markProgress(): void {
    this.progressMs = this.#ledger.clock.monotonicMs();
  }

  afterWindow(resume: () => void): void {
    this.#onWindow = resume;
  }

  /** Half-closes the socket, once the ledger allows. `ended` is called then. */
  end(ended?: () => void): void {
    if (this.stream.writableEnded) return;
    if (this.#ledger.mayEnd(this)) {
      this.#onEnd = undefined;
      this.stream.end();
      ended?.();
    } else {
      this.#onEnd = () => this.end(ended);
    }
  }

  /**
   * Closes the socket without losing what was written to it. Closing with input unread sends a reset,
   * which discards undelivered output; so input is read and dropped until the peer closes too.
   */
  close(lingerMs = LINGER_MS): void {
    const { stream } = this;
    const { clock } = this.#ledger;
    if (stream.destroyed) return;
    const isFlushed = stream.readableEnded && stream.writableLength === 0;
    if (this.#writtenBytes === 0 || (isFlushed && this.#ledger.mayEnd(this))) {
      stream.destroy();
      return;
    }
    const lastMs = clock.monotonicMs() + MAX_LINGER_MS;
    const giveUp = (): void => {
      if (stream.writableEnded) stream.destroy();
      else if (this.isProgressing && clock.monotonicMs() < lastMs)
        timer = clock.after(LINGER_MS, giveUp);
      else this.conn.reset();
    };
    let timer = clock.after(lingerMs, giveUp);
    stream.once('close', () => timer.cancel()).resume();
    this.end();
  }

  /** The owner must call it when the socket has closed. */
  closed(): void {
    this.#ledger.forget(this);
    this.heapBytes = this.sendBytes = this.receiveBytes = 0;
    this.#sampledBytes = this.#writtenBytes;
  }

  beginSample(): void {
    this.#samplingBytes = this.#writtenBytes - this.stream.writableLength;
  }

  applySample({ sockets }: QueueSample): void {
    const queuesOf = (account: SocketAccount) =>
      account.stream.destroyed
        ? undefined
        : sockets.get((account.#rowKey ??= rowKeyOf(account.socket)));
    const sendBytes = queuesOf(this)?.sendBytes ?? 0;
    const drainedBytes = Math.max(0, this.#samplingBytes - sendBytes - this.#deliveredBytes);
    const nowMs = this.#ledger.clock.monotonicMs();
    if (this.sendBytes > 0 && (drainedBytes > 0 || sendBytes < this.sendBytes)) {
      this.hasDrained = true;
      if (nowMs - this.#backlogSinceMs >= FILLING_MS) this.progressMs = nowMs;
    }
    if (sendBytes > 0) this.#backlogSinceMs = Math.min(this.#backlogSinceMs, nowMs);
    this.#waitingSinceMs = sendBytes > 0 ? Math.min(this.#waitingSinceMs, nowMs) : Infinity;
    this.#deliveredBytes += drainedBytes;
    this.#windowBytes = Math.max(MIN_WINDOW_BYTES, this.#windowBytes / 2, 2 * drainedBytes);
    this.#sampledBytes = this.#samplingBytes;
    this.sendBytes = sendBytes;
    this.receiveBytes = queuesOf(this.source)?.receiveBytes ?? 0;
  }

  /** Call it after a sample, once the ledger's totals are up to date. */
  wake(): void {
    const resume = this.#onWindow;
    if (resume && !this.isWindowFull) {
      this.#onWindow = undefined;
      resume();
    }
    this.#onEnd?.();
  }
}
