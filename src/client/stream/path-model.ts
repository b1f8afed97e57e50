// What acks show of a path: its rate, its delay and its queue. As in LEDBAT, the delay is measured one way, so that
// a queue in the other direction is not taken for this one's. Rates are in bytes a millisecond.

const SHORTEST_INTERVAL_MS = 50;
/** The rate is the highest of about this many intervals. */
const RATE_INTERVALS = 6;
/** A rate counts as growing if it is this much above the highest before it. */
const GROWTH = 1.15;
/** A shorter queue may be noise. */
const QUEUE_MS = 12;
/** If the rate falls to this share while there is a queue, another flow may have built that queue. */
const DOUBT_SHARE = 0.25;
/** A peer that puts no time in its acks holds each back for up to this long, which is no queue. */
const SLOW_ACK_MS = 100;

export interface SentFrame {
  readonly bytes: number;
  readonly sentMs: number;
  /** Whether the sender was then held back. If not, the path may carry more than it did. */
  readonly wasLimited: boolean;
}

/** What one ack acknowledges. `arrivedMs` is when the last of it arrived, by the other end's clock. */
export interface Delivery {
  readonly first: SentFrame;
  readonly last: SentFrame;
  readonly bytes: number;
  readonly wasLimited: boolean;
  readonly nowMs: number;
  readonly arrivedMs: number | undefined;
}

/**
 * The delays out and back each include the offset between the two clocks, which cancels in their sum.
 * If a peer puts no time in its acks, the whole round trip counts as the way out.
 */
function delaysOf({ last, nowMs, arrivedMs }: Delivery): { outMs: number; backMs: number } {
  if (arrivedMs === undefined)
    return { outMs: Math.max(nowMs - last.sentMs, SLOW_ACK_MS), backMs: 0 };
  return { outMs: arrivedMs - last.sentMs, backMs: nowMs - arrivedMs };
}

/** Gathers the acks of about one round trip. `sentMs` is when the last frame before it was sent. */
const newInterval = (startMs: number, sentMs: number) => ({
  startMs,
  sentMs,
  bytes: 0,
  wasLimited: false,
  leastOutMs: Infinity,
  leastBackMs: Infinity,
  /** The longest wait for an ack that was due, and the largest frame. */
  gapMs: 0,
  frameBytes: 0,
});

export class PathModel {
  /** What the last interval showed. `queueMs` is the least that a frame waited on its way out. */
  latest = { rate: 0, spanMs: 0, queueMs: 0, wasLimited: false };
  rate = 0;
  isGrowing = false;
  /** The round trip of an empty path, and the least since the last interval began. */
  leastRoundTripMs = 0;
  roundTripMs = 0;
  /** Wi-Fi and mobile links deliver in bursts, and pause for this long. */
  jitterMs = 0;
  #interval = newInterval(0, 0);
  #rates: { readonly rate: number; readonly spanMs: number }[] = [];
  #base = { outMs: Infinity, backMs: Infinity };
  #highestRateOnBase = 0;
  #lastPauseMs = 0;
  #hasJustGrown = true;
  #ackedMs = 0;

  get intervalMs(): number {
    return Math.max(SHORTEST_INTERVAL_MS, this.leastRoundTripMs);
  }

  get isBaseInDoubt(): boolean {
    return this.latest.queueMs > QUEUE_MS && this.rate < DOUBT_SHARE * this.#highestRateOnBase;
  }

  doubtBase(): void {
    this.#highestRateOnBase = Infinity;
  }

  /** Call it when sending starts again, so that the pause is not taken for a low rate. */
  startInterval(nowMs: number): void {
    this.#interval = newInterval(nowMs, nowMs);
  }

  /** Takes the delays of a frame that was sent on the empty path as the base. */
  rebase(delivery: Delivery): void {
    this.#base = delaysOf(delivery);
    this.#highestRateOnBase = this.rate;
    this.startInterval(delivery.nowMs);
  }

  /** Takes one ack. Returns true if that has ended an interval, and so changed the figures. */
  add(delivery: Delivery): boolean {
    const { first, last, nowMs } = delivery;
    const { outMs, backMs } = delaysOf(delivery);
    const interval = this.#interval;
    interval.bytes += delivery.bytes;
    interval.wasLimited ||= delivery.wasLimited;
    interval.leastOutMs = Math.min(interval.leastOutMs, outMs);
    interval.leastBackMs = Math.min(interval.leastBackMs, backMs);
    const gapMs = nowMs - Math.max(this.#ackedMs, first.sentMs + this.leastRoundTripMs);
    interval.gapMs = Math.max(interval.gapMs, gapMs);
    interval.frameBytes = Math.max(interval.frameBytes, first.bytes);
    this.#ackedMs = nowMs;
    this.roundTripMs = Math.min(this.roundTripMs, outMs + backMs);
    this.#base.outMs = Math.min(this.#base.outMs, outMs);
    this.#base.backMs = Math.min(this.#base.backMs, backMs);
    if (nowMs - interval.startMs < this.intervalMs) return false;
    // Acks can arrive in a bunch, so the time over which those bytes were sent counts if it is longer.
    this.#endInterval(Math.max(nowMs - interval.startMs, last.sentMs - interval.sentMs));
    this.#interval = newInterval(nowMs, last.sentMs);
    return true;
  }

  #endInterval(spanMs: number): void {
    const { bytes, wasLimited, leastOutMs, leastBackMs, gapMs, frameBytes } = this.#interval;
    const rate = bytes / spanMs;
    this.latest = { rate, spanMs, wasLimited, queueMs: leastOutMs - this.#base.outMs };
    // A larger window shows in the rate only in the second interval after.
    const hasGrown = rate > GROWTH * this.rate;
    this.isGrowing = (hasGrown || this.#hasJustGrown) && this.latest.queueMs < QUEUE_MS;
    this.#hasJustGrown = hasGrown;
    this.leastRoundTripMs = Math.max(0, this.#base.outMs + this.#base.backMs);
    this.roundTripMs = Math.max(0, leastOutMs + leastBackMs);
    if (wasLimited || rate > this.rate) this.#addRate(rate, spanMs);
    // The time that a frame takes is no pause, and a single long pause is ignored.
    const pauseMs = gapMs - frameBytes / rate;
    this.jitterMs = Math.max(Math.min(pauseMs, this.#lastPauseMs), 0.75 * this.jitterMs);
    this.#lastPauseMs = pauseMs;
  }

  #addRate(rate: number, spanMs: number): void {
    const all = [...this.#rates, { rate, spanMs }];
    let laterMs = 0;
    const oldest = all.findLastIndex(
      (each) => (laterMs += each.spanMs) >= RATE_INTERVALS * this.intervalMs,
    );
    this.#rates = all.slice(Math.max(0, oldest));
    this.rate = Math.max(...this.#rates.map((each) => each.rate));
    this.#highestRateOnBase = Math.max(this.#highestRateOnBase, this.rate);
  }
}
