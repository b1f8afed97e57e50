import type { ShareKey } from '../net/shares.js';
import { UNTRACKED_BYTES, type SocketAccount } from '../net/memory/account.js';
import { freeChunk } from '../net/transport/free-chunk.js';
import { BilledSender, type SharedRate } from './billed-sender.js';
import { Sender, type Shaper } from './shaper.js';

export type Direction = 'toHost' | 'toCaller';

/** What one direction needs from its circuit. */
export interface Meter extends SharedRate {
  /** A chunk passes the circuit's own shaper, if it has one, and then the one that all share. */
  readonly ownShaper: Shaper | undefined;
  /** Returns how much of one read the reservation's byte limit allows. */
  admitRead(direction: Direction, bytes: number): number;
  /** Returns how many of `bytes` the budget allows, and counts those as sent. */
  admitWrite(direction: Direction, bytes: number): number;
  /** Called after each write, when a stalled one completes, and at the end of input. */
  progressed(): void;
}

/** One direction of a circuit. It reads the next chunk only once the kernel has taken the last. */
export class Flow {
  readonly #direction: Direction;
  readonly #from: SocketAccount;
  readonly #to: SocketAccount;
  readonly #meter: Meter;
  readonly #ownSender: Sender;
  readonly #sharedSender: BilledSender;
  /** Bytes that have been read and wait for a shaper. */
  #held: Buffer | undefined;
  /** The destination has not taken all that was written to it. */
  #stalled = false;
  /** While the flow is paused, the size of the buffer that the last chunk keeps alive. Otherwise 0. */
  #waitingBytes = 0;
  #stopped = false;

  constructor(direction: Direction, from: SocketAccount, to: SocketAccount, meter: Meter) {
    this.#direction = direction;
    this.#from = from;
    this.#to = to;
    this.#meter = meter;
    to.source = from;
    this.#sharedSender = new BilledSender(meter, from.share, to.share, (bytes) =>
      this.#release(bytes),
    );
    // The two directions share the circuit's own rate, as if each were an address.
    this.#ownSender = new Sender(direction as ShareKey, (bytes) =>
      this.#release(this.#requestShared(bytes)),
    );
  }

  get heldBytes(): number {
    return this.#held?.length ?? 0;
  }

  /** The end of input has been passed on. */
  get isFinished(): boolean {
    return this.#to.stream.writableEnded;
  }

  start(early: Buffer): void {
    const { stream, conn } = this.#from;
    // Asking the socket for its count, in a listener of its own, would add 3% to the CPU time of bulk.
    const meter = conn.transport === 'tcp' ? conn.meter : undefined;
    let readBytes = conn.socket.bytesRead - stream.readableLength;
    if (meter) stream.off('data', meter.read);
    stream.on('data', (chunk: Buffer) => {
      meter?.readUpTo((readBytes += chunk.length));
      this.#carry(chunk);
    });
    stream.on('end', () => {
      conn.confirmEnd();
      this.#proceed();
    });
    if (early.length > 0) this.#carry(early);
    this.#proceed();
  }

  /** Records the buffered bytes. Call it repeatedly: a paused socket silently takes in one more read. */
  account(): void {
    if (this.#waitingBytes === 0) return;
    this.#to.sourcePays = this.#held !== undefined && !this.#stalled;
    // Even a tiny chunk is tracked, because the paused source's receive queue can grow behind it.
    this.#to.hold(Math.max(UNTRACKED_BYTES, this.#waitingBytes + this.#from.stream.readableLength));
  }

  /** Call it when a leg fails. Stops if that is the destination; if the source, sends what it had buffered. */
  salvage(): void {
    if (this.#to.stream.destroyed) this.stop();
    if (!this.#from.stream.destroyed) return;
    const unread = this.#from.stream.removeAllListeners('data').read() as Buffer | null;
    if (unread) this.#carry(unread);
  }

  /** Drops the held bytes, and any that are read later. */
  stop(): void {
    this.#stopped = true;
    this.#held = undefined;
    this.#meter.ownShaper?.cancel(this.#ownSender);
    this.#sharedSender.cancel();
  }

  #carry(read: Buffer): void {
    if (this.#stopped) return;
    const allowed = this.#meter.admitRead(this.#direction, read.length);
    if (allowed === 0) {
      this.#from.stream.pause();
      return;
    }
    const chunk = allowed < read.length ? read.subarray(0, allowed) : read;
    const { ownShaper } = this.#meter;
    const cleared = ownShaper ? ownShaper.request(this.#ownSender, chunk.length) : chunk.length;
    const granted = this.#requestShared(cleared);
    this.#send(this.#held ? Buffer.concat([this.#held, chunk]) : chunk, granted);
  }

  /** This direction pays for reading from the one socket, and for writing to the other. */
  #requestShared(bytes: number): number {
    const from = this.#from.conn.meter;
    const to = this.#to.conn.meter;
    if (bytes === 0 || !from || !to) return this.#sharedSender.request(bytes, 0);
    const overheadBytes = from.unpaidReadBytes + to.unpaidWriteBytes;
    from.unpaidReadBytes = to.unpaidWriteBytes = 0;
    return this.#sharedSender.request(bytes, overheadBytes);
  }

  #release(bytes: number): void {
    if (!this.#held || bytes === 0) return;
    if (!this.#stalled) this.#to.markProgress();
    this.#send(this.#held, bytes);
    this.#proceed();
  }

  #send(chunk: Buffer, bytes: number): void {
    const to = this.#to;
    this.#held = bytes < chunk.length ? chunk.subarray(bytes) : undefined;
    const allowed = this.#meter.admitWrite(this.#direction, bytes);
    if (allowed > 0) to.write(allowed < chunk.length ? chunk.subarray(0, allowed) : chunk);
    if (to.stream.writableLength > 0 && !this.#stalled) this.#stall(chunk);
    const isPending = this.#held !== undefined || this.#stalled;
    if (isPending || to.isWindowFull) {
      this.#from.stream.pause();
      this.#waitingBytes = isPending ? chunk.buffer.byteLength : 1;
      this.account();
      if (!isPending) this.#proceed();
    } else {
      freeChunk(chunk, this.#from.stream, to.stream);
    }
    this.#meter.progressed();
  }

  #stall(chunk: Buffer): void {
    this.#stalled = true;
    this.#to.stream.once('drain', () => {
      this.#stalled = false;
      if (!this.#held) freeChunk(chunk, this.#from.stream, this.#to.stream);
      this.#meter.progressed();
      this.#proceed();
    });
  }

  /** Resumes reading, or passes on the end of input, unless bytes are still waiting. */
  #proceed(): void {
    if (this.#held || this.#stalled || this.#stopped) return;
    const hasEnded = this.#from.stream.readableEnded;
    if (this.#to.isWindowFull && !hasEnded) {
      this.#to.afterWindow(() => this.#proceed());
      return;
    }
    this.#waitingBytes = 0;
    this.#to.hold(0);
    if (hasEnded) this.#to.end(() => this.#meter.progressed());
    else this.#from.stream.resume();
  }
}
