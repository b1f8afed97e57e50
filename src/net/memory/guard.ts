import type { Clock } from '../../util/clock.js';
import { LinkedList } from '../../util/linked-list.js';
import { fitBytes } from '../../util/memory-limit.js';
import { chargesOf, inResetOrder } from './victims.js';
import type { ShareKey } from '../shares.js';
import { SocketAccount, type Ledger } from './account.js';
import { hostTcpBytes, sampleQueues, type QueueSample } from './queues.js';
import type { Conn } from '../transport/conn.js';

const KIB = 1024;
const MIB = 1024 * KIB;
/** The limit on the bytes that wait in the heap and in the kernel's queues together. */
export const MAX_WAITING_BYTES = fitBytes(256 * MIB);
/** Small queues are not sampled, so the guard aims this far under the limit. */
const MARGIN_BYTES = fitBytes(8 * MIB);
/** The heap's own limit applies at once, without waiting for a sample. */
export const MAX_HEAP_BYTES = fitBytes(64 * MIB);
/** When the tables are large, the limit is lowered so that the process and its sockets fit in this total. */
const MIN_WAITING_BYTES = fitBytes(96 * MIB);
const MAX_TOTAL_BYTES = fitBytes(1000 * MIB);
/** A closed socket cannot be reset, so only this much may be left for the kernel to deliver. */
export const MAX_ORPHAN_BYTES = fitBytes(64 * MIB);
/** Pacing starts at this fraction of the limit. Paused senders' receive queues can then double the total. */
const PACING_SHARE = 0.375;
/** Readers that make progress get this long to bring the total down, before they are reset too. */
const PACING_GRACE_MS = 2000;
/** While the heap and all the host's TCP sockets hold less than this, no limit can be near. */
const AMPLE_BYTES = fitBytes(48 * MIB);
/** The host's total is read at each check, and after this many bytes have been written. */
const HOST_CHECK_BYTES = fitBytes(16 * MIB);
const CHECK_MS = 250;
/** A socket is sampled once it may have this much queued. */
const WATCHED_BYTES = 4 * KIB;

export interface GuardEvents {
  reset(account: SocketAccount): void;
  failed(error: unknown): void;
}

/**
 * Limits the bytes buffered for peers. Node cannot cap a socket's kernel queues, so the guard samples
 * them and slows writers as they fill. Over the limit, it resets sockets of the address charged most.
 */
export class MemoryGuard implements Ledger {
  readonly clock: Clock;
  /** The listeners' ports, by which closed sockets are recognised. */
  readonly ports = new Set<number>();
  heapBytes = 0;
  /** The bytes in the kernel's queues at the last sample. */
  socketBytes = 0;
  readonly #events: GuardEvents;
  readonly #watched = new LinkedList<SocketAccount>();
  /** `socketBytes`, adjusted for what has been written and closed since. */
  #estimatedBytes = 0;
  /** Unsent bytes in ended sockets: at the last sample, and the same plus large queues ended since. */
  #sampledOrphanBytes = 0;
  #orphanBytes = 0;
  #endedSinceSampleBytes = 0;
  /** The part of `socketBytes` that is in closed sockets. */
  #closedBytes = 0;
  #limitBytes = MAX_WAITING_BYTES;
  #hostBytes = 0;
  #writtenSinceHostCheck = 0;
  #overSinceMs = Infinity;
  #sampledMs = -Infinity;
  #sampleCostMs = 0;
  #isScheduled = false;

  constructor(clock: Clock, events: GuardEvents) {
    this.clock = clock;
    this.#events = events;
  }

  get isPacing(): boolean {
    return (
      this.heapBytes + Math.min(this.#estimatedBytes, this.#hostBytes) >
      PACING_SHARE * this.#limitBytes
    );
  }

  get #isAmple(): boolean {
    return this.heapBytes + this.#hostBytes < AMPLE_BYTES;
  }

  open(conn: Conn, share: ShareKey): SocketAccount {
    return new SocketAccount(this, conn, share);
  }

  wrote(account: SocketAccount, bytes: number, queueChange: number): void {
    this.#estimatedBytes += queueChange;
    this.#writtenSinceHostCheck += bytes;
    const isCheckDue = this.#writtenSinceHostCheck >= HOST_CHECK_BYTES;
    if (isCheckDue && this.#estimatedBytes >= AMPLE_BYTES) this.#checkHost();
    if (!account.watched && account.queuedBytes >= WATCHED_BYTES) this.#watch(account);
  }

  held(account: SocketAccount, heapChange: number): void {
    this.heapBytes += heapChange;
    if (heapChange < 0) return;
    this.#watch(account);
    // Free 10% extra, so that the next read does not have to rank every account again.
    if (this.heapBytes > MAX_HEAP_BYTES)
      this.#relieve(this.heapBytes - 0.9 * MAX_HEAP_BYTES, false, true);
  }

  mayEnd({ queuedBytes }: SocketAccount): boolean {
    // A small queue may always end. "Small" shrinks once a sample shows ended sockets over their limit.
    const smallBytes = this.#sampledOrphanBytes > MAX_ORPHAN_BYTES ? WATCHED_BYTES : 64 * KIB;
    if (queuedBytes > smallBytes) {
      if (this.#orphanBytes + queuedBytes > MAX_ORPHAN_BYTES) this.#checkHost();
      if (this.#orphanBytes + queuedBytes > MAX_ORPHAN_BYTES) return false;
      this.#orphanBytes += queuedBytes;
    }
    this.#endedSinceSampleBytes += queuedBytes;
    return true;
  }

  forget(account: SocketAccount): void {
    this.#unwatch(account);
    this.heapBytes -= account.heapBytes;
    this.#estimatedBytes -= account.queuedBytes + account.receiveBytes;
  }

  #checkHost(): void {
    this.#hostBytes = hostTcpBytes();
    this.#orphanBytes = Math.min(this.#orphanBytes, this.#hostBytes);
    this.#writtenSinceHostCheck = 0;
  }

  #watch(account: SocketAccount): void {
    account.watched ??= this.#watched.add(account);
    this.#schedule();
  }

  #unwatch(account: SocketAccount): void {
    this.#watched.delete(account.watched);
    account.watched = undefined;
  }

  #schedule(): void {
    if (this.#isScheduled) return;
    this.#isScheduled = true;
    this.clock.after(CHECK_MS, () => void this.#sampleIfDue());
  }

  /** Reading the kernel's table takes time for each socket on the host, so it is done only as needed. */
  #sampleIntervalMs(): number {
    const relaxedMs = Math.min(10_000, Math.max(1000, 50 * this.#sampleCostMs));
    const urgentMs = Math.min(1000, 10 * this.#sampleCostMs);
    if (this.isPacing) return urgentMs;
    const unsampledBytes = this.#estimatedBytes + this.#endedSinceSampleBytes;
    const mayBeShort = !this.#isAmple && unsampledBytes > HOST_CHECK_BYTES;
    let intervalMs = this.socketBytes > 0 || mayBeShort ? relaxedMs : Infinity;
    for (const account of this.#watched) {
      if (account.awaitsSample) return urgentMs;
      // A socket that holds bytes in the heap may be paused, and its receive queue then grows unseen.
      if (account.heapBytes > 0 && !this.#isAmple) intervalMs = 1000;
      else if (account.isQuiet && account.queuedBytes > 16 * KIB)
        intervalMs = Math.min(intervalMs, relaxedMs);
    }
    return intervalMs;
  }

  async #sampleIfDue(): Promise<void> {
    this.#checkHost();
    const intervalMs = this.#sampleIntervalMs();
    if (intervalMs < Infinity && this.clock.monotonicMs() - this.#sampledMs >= intervalMs) {
      const accounts = [...this.#watched];
      this.#sampledMs = this.clock.monotonicMs();
      this.#endedSinceSampleBytes = 0;
      for (const account of accounts) account.beginSample();
      try {
        this.#apply(await sampleQueues(), accounts);
      } catch (error) {
        this.#events.failed(error);
      }
    }
    this.#isScheduled = false;
    if (this.#watched.size > 0 || intervalMs < Infinity) this.#schedule();
  }

  #apply(sample: QueueSample, accounts: readonly SocketAccount[]): void {
    let closedBytes = 0;
    for (const port of this.ports) closedBytes += sample.orphanBytes.get(port) ?? 0;
    const open = accounts.filter((account) => account.watched);
    this.#estimatedBytes += closedBytes - this.#closedBytes;
    this.socketBytes = this.#orphanBytes = this.#closedBytes = closedBytes;
    for (const account of open) {
      this.#estimatedBytes -= account.queuedBytes + account.receiveBytes;
      account.applySample(sample);
      this.#estimatedBytes += account.queuedBytes + account.receiveBytes;
      this.socketBytes += account.sendBytes + account.receiveBytes;
      if (account.stream.writableEnded) this.#orphanBytes += account.sendBytes;
      const isEmpty = account.queuedBytes + account.receiveBytes + account.heapBytes === 0;
      if (isEmpty) this.#unwatch(account);
    }
    this.#sampledOrphanBytes = this.#orphanBytes;
    // The sample may have missed sockets that were ended while it was taken.
    this.#orphanBytes += this.#endedSinceSampleBytes;
    this.#sampleCostMs = sample.costMs;

    const roomBytes = MAX_TOTAL_BYTES - process.memoryUsage.rss() + this.heapBytes;
    this.#limitBytes = Math.max(
      MIN_WAITING_BYTES,
      Math.min(MAX_WAITING_BYTES - MARGIN_BYTES, roomBytes),
    );
    // Closed sockets cannot be reset. Whatever they hold, open ones keep a quarter of the limit.
    const unresettableBytes = Math.max(0, closedBytes - 0.75 * this.#limitBytes);
    const excessBytes = this.heapBytes + this.socketBytes - unresettableBytes - this.#limitBytes;
    const nowMs = this.clock.monotonicMs();
    this.#overSinceMs = excessBytes > 0 ? Math.min(this.#overSinceMs, nowMs) : Infinity;
    if (excessBytes > 0)
      this.#relieve(excessBytes, true, nowMs - this.#overSinceMs >= PACING_GRACE_MS);
    for (const account of open) account.wake();
  }

  #relieve(excessBytes: number, withQueues: boolean, withProgressing: boolean): void {
    const charges = [...this.#watched].flatMap((account) => chargesOf(account, withQueues));
    for (const { account, share, bytes } of inResetOrder(charges, withProgressing)) {
      const payer = share === account.share ? account : account.source;
      if (!account.stream.destroyed) this.#events.reset(payer);
      account.conn.reset();
      payer.conn.reset();
      account.hold(0);
      excessBytes -= bytes;
      if (excessBytes > 0) continue;
      if (withQueues) this.#overSinceMs = Infinity;
      return;
    }
  }
}
