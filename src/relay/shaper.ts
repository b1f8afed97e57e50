import { Shares, type Share, type ShareKey } from '../net/shares.js';
import type { Clock } from '../util/clock.js';
import { ignore } from '../util/errors.js';
import { Heap, NOT_IN_HEAP, type HeapItem } from '../util/heap.js';

const TICK_MS = 10;
const BURST_SECONDS = 0.25;
/** About one packet. Smaller grants would spend more on system calls than they gain in fairness. */
const QUANTUM_BYTES = 1400;
/** While this many addresses are waiting, no debt is recorded for a new one, and `payOffMs` is Infinity. */
const MAX_ADDRESSES = 20_000;

/** One connection that sends through a shaper. */
export class Sender implements HeapItem {
  heapIndex = NOT_IN_HEAP;
  waitingBytes = 0;
  /** Its virtual time, which rises with each byte granted. Within an address, the lowest goes next. */
  tag = 0;
  readonly share: ShareKey;
  readonly receiver: ShareKey;
  readonly onGrant: (bytes: number) => void;

  constructor(share: ShareKey, onGrant: (bytes: number) => void, receiver = share) {
    this.share = share;
    this.receiver = receiver;
    this.onGrant = onGrant;
  }
}

/** One address's waiting senders. Its `tag` is its virtual time among the addresses. */
class AddressQueue {
  /** Ordered by the tag that each would have after its next grant, so a small message goes first. */
  readonly senders = new Heap<Sender>(
    ({ tag, waitingBytes }) => tag + Math.min(waitingBytes, QUANTUM_BYTES),
  );
  tag = -Infinity;
  /** The tag of the sender that was served last. */
  senderTag = 0;
  debt: Sender | undefined;
  /** How many of the waiting senders send to each address. */
  readonly #receivers = new Map<ShareKey, number>();

  /**
   * Returns how much one byte adds to a sender's tag: its receiver's number of waiting senders, over
   * the average for all receivers. This gives each receiver an equal part, however many senders it has.
   */
  costOf({ receiver }: Sender): number {
    return ((this.#receivers.get(receiver) ?? 1) * this.#receivers.size) / this.senders.size;
  }

  /** Queues, moves or removes a sender. Returns the change in the number of waiting senders. */
  requeue(sender: Sender): number {
    const before = this.senders.size;
    if (sender.waitingBytes > 0) this.senders.update(sender);
    else this.senders.delete(sender);
    const change = this.senders.size - before;
    const count = (this.#receivers.get(sender.receiver) ?? 0) + change;
    if (count > 0) this.#receivers.set(sender.receiver, count);
    else this.#receivers.delete(sender.receiver);
    return change;
  }
}

/**
 * Limits traffic to a rate. The rate is divided equally between sending addresses, then between each
 * one's receiving addresses, then between connections. This is start-time fair queueing: each has a tag
 * that counts the bytes granted to it, and the lowest tag goes next.
 */
export class Shaper {
  readonly #clock: Clock;
  readonly #rate: () => number;
  /** A waiting address's amount is its negated tag, so `largest` is the address to serve next. */
  readonly #addresses = new Shares(() => new AddressQueue(), -Infinity);
  /** The tag of the address that was served last. */
  #tag = 1;
  #tokens = Infinity;
  #filledMs = 0;
  #sweptMs = 0;
  #waitingSenders = 0;
  #isScheduled = false;

  /** `rate` gives bytes per second, or Infinity for no limit. It may change at any time. */
  constructor(clock: Clock, rate: () => number) {
    this.#clock = clock;
    this.#rate = rate;
  }

  /** Returns how many of `bytes` may go now. The rest are granted later, through `onGrant`. */
  request(sender: Sender, bytes: number): number {
    if (sender.waitingBytes > 0) {
      sender.waitingBytes += bytes;
      this.#requeue(this.#addressOf(sender.share), sender);
      return 0;
    }
    const rate = this.#rate();
    if (rate === Infinity) return bytes;
    this.#refill(rate);
    const address = this.#addressOf(sender.share);
    const queue = address.items;
    queue.tag = Math.max(queue.tag, this.#tag - headStartBytes(rate));
    sender.tag = Math.min(
      Math.max(sender.tag, queue.senderTag),
      queue.senderTag + 2 * QUANTUM_BYTES,
    );
    const granted = Math.floor(this.#grantableNow(queue, sender, bytes, rate));
    if (this.#waitingSenders === 0 && granted > 0) this.#tag = Math.max(this.#tag, queue.tag);
    if (queue.senders.size === 0) queue.senderTag = sender.tag;
    this.#spend(queue, sender, granted);
    sender.waitingBytes = bytes - granted;
    this.#requeue(address, sender);
    return granted;
  }

  cancel(sender: Sender): void {
    if (sender.waitingBytes === 0) return;
    sender.waitingBytes = 0;
    this.#requeue(this.#addressOf(sender.share), sender);
  }

  /** Charges an address for bytes already sent. The debt is queued like data, and uses up its share. */
  addDebt(share: ShareKey, bytes: number): void {
    if (this.#isFullFor(share)) return;
    this.#refill(this.#rate());
    const queue = this.#addressOf(share).items;
    queue.debt ??= new Sender(share, ignore);
    this.request(queue.debt, bytes);
  }

  /** Estimates how long an address would take to pay off its debt, and `moreBytes` on top. */
  payOffMs(share: ShareKey, moreBytes: number): number {
    if (this.#isFullFor(share)) return Infinity;
    const queue = this.#addresses.get(share)?.items;
    const bytes = (queue?.debt?.waitingBytes ?? 0) + moreBytes;
    const competitors =
      Math.max(1, this.#addresses.heavyCount) * Math.max(1, queue?.senders.size ?? 0);
    return Math.max(0, Math.ceil((1000 * bytes * competitors) / this.#rate()));
  }

  #isFullFor(share: ShareKey): boolean {
    return this.#addresses.heavyCount >= MAX_ADDRESSES && !this.#addresses.get(share);
  }

  #addressOf(share: ShareKey): Share<AddressQueue> {
    return this.#addresses.get(share) ?? this.#addresses.add(share, -Infinity);
  }

  /** Returns how many bytes may skip the queue. The bucket may be overdrawn by a burst, for light users. */
  #grantableNow(queue: AddressQueue, sender: Sender, bytes: number, rate: number): number {
    const borrowable = Math.max(0, this.#tokens + burstBytes(rate));
    // A small message may go ahead of its turn, even while its address waits for something larger.
    const isSenderDue = sender.tag + bytes <= queue.senderTag + QUANTUM_BYTES;
    const isAddressDue = queue.tag + bytes <= this.#tag + 2 * QUANTUM_BYTES;
    if (isSenderDue && isAddressDue && bytes <= borrowable && this.#waitingSenders > 0)
      return bytes;
    if (queue.senders.size > 0) return 0;
    const owed = Math.min(this.#tag - queue.tag, borrowable);
    const spare = this.#waitingSenders === 0 ? this.#tokens : 0;
    return Math.min(bytes, Math.max(0, owed, spare));
  }

  #spend(queue: AddressQueue, sender: Sender, bytes: number, cost = 1): void {
    this.#tokens -= bytes;
    queue.tag += bytes;
    sender.tag += cost * bytes;
  }

  /** Updates the queues after a sender's tag or waiting bytes have changed, and schedules `#serve`. */
  #requeue(address: Share<AddressQueue>, sender: Sender): void {
    const { senders, tag } = address.items;
    this.#waitingSenders += address.items.requeue(sender);
    // Shares drops an entry whose amount is 0, so add 0.5. It keeps one at -Infinity, but unranked.
    this.#addresses.set(address, senders.size > 0 ? 0.5 - tag : -Infinity);
    if (this.#isScheduled || this.#waitingSenders === 0) return;
    this.#isScheduled = true;
    this.#clock.after(TICK_MS, () => this.#serve());
  }

  #serve(): void {
    const rate = this.#rate();
    this.#refill(rate);
    const evenShare = Math.floor(this.#tokens / this.#waitingSenders);
    const quantum = Math.max(evenShare, Math.min(QUANTUM_BYTES, burstBytes(rate)));
    for (;;) {
      const address = this.#addresses.largest;
      const sender = address?.items.senders.top;
      if (!address || !sender) break;
      const bytes = Math.min(quantum, sender.waitingBytes);
      if (bytes > this.#tokens) {
        const delayMs = Math.min(1000, Math.max(TICK_MS, (1000 * (bytes - this.#tokens)) / rate));
        this.#clock.after(delayMs, () => this.#serve());
        return;
      }
      const queue = address.items;
      this.#tag = Math.max(this.#tag, queue.tag);
      queue.senderTag = Math.max(queue.senderTag, sender.tag);
      this.#spend(queue, sender, bytes, queue.costOf(sender));
      sender.waitingBytes -= bytes;
      this.#requeue(address, sender);
      sender.onGrant(bytes);
    }
    this.#isScheduled = false;
  }

  #refill(rate: number): void {
    const nowMs = this.#clock.monotonicMs();
    const earned = rate === Infinity ? Infinity : (rate * (nowMs - this.#filledMs)) / 1000;
    this.#tokens = Math.min(burstBytes(rate), this.#tokens + earned);
    this.#filledMs = nowMs;
    if (nowMs - this.#sweptMs < 1000) return;
    // Drop idle addresses, but under contention keep any whose tag is higher than a new one would get.
    this.#sweptMs = nowMs;
    const isUncontended = this.#waitingSenders === 0 && this.#tokens === burstBytes(rate);
    for (const address of this.#addresses.all()) {
      const { senders, tag } = address.items;
      const isCaughtUp = isUncontended || tag <= this.#tag - headStartBytes(rate);
      if (senders.size === 0 && isCaughtUp) this.#addresses.set(address, 0);
    }
  }
}

const burstBytes = (rate: number): number => Math.max(1, Math.floor(rate * BURST_SECONDS));

/** How far an idle address's tag may lag the shaper's. It may send this much at once when it returns. */
const headStartBytes = (rate: number): number =>
  Math.min(burstBytes(rate), Math.max(QUANTUM_BYTES, Math.floor((2 * TICK_MS * rate) / 1000)));
