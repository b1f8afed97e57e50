// How much a stream keeps in flight, and at what pace. It follows BBR: the window is the highest recent rate of
// delivery times the least round trip, with a margin, and that round trip is probed for. docs/streams.md has the rules.
import type { Clock } from '../../util/clock.js';
import { PathModel, type SentFrame } from './path-model.js';

/** The margin is this share of the least round trip, and a fixed time. It lets the window find a higher rate. */
const MARGIN = { share: 0.25, ms: 25 };
const FIRST_WINDOW_BYTES = 16 * 1024;
/** A window's frames are spread over this share of a round trip, and never sent below the rate. */
const PACING_SHARE = 0.8;
/** A sender whose timer was late may catch up by this much. */
const TIMER_SLACK_MS = 4;
const FRAME_MS = 5;
const FRAME_BYTES = { least: 256, packet: 1400, most: 1024 * 1024 };
const PROBE_EVERY_MS = 10_000;
/** A probe idles the path for two round trips, so on a long path it is made less often. */
const ROUND_TRIPS_PER_PROBE = 30;

interface Sent extends SentFrame {
  readonly endOffset: number;
  readonly isProbe: boolean;
}

export class SendWindow {
  readonly #clock: Clock;
  readonly #model = new PathModel();
  readonly #flight: Sent[] = [];
  #flightBytes = 0;
  /** It grows towards the target by what is acknowledged, and so at most doubles in a round trip. */
  #bytes = FIRST_WINDOW_BYTES;
  #targetBytes = FIRST_WINDOW_BYTES;
  #frameBytes = FRAME_BYTES.packet;
  #hasBeenLimited = false;
  #ackedMs = -Infinity;
  #dueMs = -Infinity;
  /** During a probe, the offset up to which all must be acknowledged before the path counts as empty. */
  #drainTo: number | undefined;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** The largest payload to send just now. */
  get frameBytes(): number {
    return Math.floor(Math.min(this.#frameBytes, Math.max(FRAME_BYTES.packet, this.#bytes / 4)));
  }

  get isOpen(): boolean {
    return this.#flightBytes < (this.#drainTo === undefined ? this.#bytes : FRAME_BYTES.least);
  }

  /** A small write need wait for neither the window nor the pace, so that a game does not wait for a download. */
  letsPass(bytes: number): boolean {
    const { packet } = FRAME_BYTES;
    return bytes <= packet && this.#flightBytes < 1.25 * this.#bytes + 2 * packet;
  }

  /**
   * Returns how long the next frame should wait. `isBlocked` means that the socket or the other end's
   * limit now holds the sender back.
   */
  sent(endOffset: number, bytes: number, isBlocked: boolean, sentMs: number): number {
    const [oldest] = this.#flight;
    if (!oldest && sentMs - this.#ackedMs > this.#model.intervalMs) {
      this.#decay(sentMs - this.#ackedMs);
      this.#model.startInterval(sentMs);
    }
    const isProbe = (oldest?.endOffset ?? endOffset) > (this.#drainTo ?? Infinity);
    const { roundTripMs, rate } = this.#model;
    const spacingMs = (PACING_SHARE * bytes) / Math.max(rate, this.#bytes / roundTripMs);
    this.#dueMs =
      Math.min(Math.max(this.#dueMs, sentMs - TIMER_SLACK_MS), sentMs + TIMER_SLACK_MS) + spacingMs;
    this.#flightBytes += bytes;
    const wasLimited = isBlocked || this.#flightBytes >= this.#bytes;
    this.#flight.push({ endOffset, bytes, sentMs, wasLimited, isProbe });
    return this.#dueMs - sentMs;
  }

  /** `arrivedMs` is when the last of those bytes arrived, by the other end's clock. */
  acknowledged(offset: number, arrivedMs: number | undefined): void {
    const count = this.#flight.findIndex(({ endOffset }) => endOffset > offset);
    const frames = this.#flight.splice(0, count === -1 ? Infinity : count);
    const [first, last] = [frames[0], frames.at(-1)];
    if (!first || !last) return;
    const nowMs = this.#clock.monotonicMs();
    const isNewPeriod = this.#periodOf(nowMs) > this.#periodOf(this.#ackedMs);
    const bytes = frames.reduce((sum, frame) => sum + frame.bytes, 0);
    const wasLimited = frames.some((frame) => frame.wasLimited);
    const delivery = { first, last, bytes, wasLimited, nowMs, arrivedMs };
    this.#ackedMs = nowMs;
    this.#flightBytes -= bytes;
    if (last.isProbe && this.#drainTo !== undefined) {
      this.#drainTo = undefined;
      this.#model.rebase(delivery);
    } else if (this.#drainTo === undefined) {
      if (this.#model.add(delivery)) this.#resize();
      this.#bytes = Math.min(this.#bytes + bytes, this.#targetBytes);
      const wantsProbe = isNewPeriod || this.#model.isBaseInDoubt;
      if (wantsProbe && this.#model.latest.wasLimited)
        this.#drainTo = this.#flight.at(-1)?.endOffset ?? 0;
    }
  }

  /** What was in flight is lost. With `startsSlowly`, the next path may be on another network. */
  restart(startsSlowly: boolean): void {
    this.#flight.length = this.#flightBytes = 0;
    this.#drainTo = undefined;
    this.#dueMs = -Infinity;
    this.#model.doubtBase();
    if (startsSlowly) this.#decay(Infinity);
  }

  /** A window that is not used halves each second, since the path may have slowed unnoticed. */
  #decay(unusedMs: number): void {
    const least = Math.min(this.#bytes, FIRST_WINDOW_BYTES);
    this.#bytes = Math.max(least, this.#bytes / 2 ** (unusedMs / 1000));
  }

  #resize(): void {
    const { least, packet, most } = FRAME_BYTES;
    const { latest, leastRoundTripMs, roundTripMs, jitterMs, isGrowing } = this.#model;
    const marginMs = MARGIN.share * leastRoundTripMs + MARGIN.ms;
    // With more of a queue than was meant, the highest rate is too high.
    const isOverfull = latest.wasLimited && latest.queueMs > 1.5 * marginMs + jitterMs;
    const rate = isOverfull ? latest.rate : this.#model.rate;
    const growthMs = isGrowing ? 2 * leastRoundTripMs : 0;
    // The fixed margin already covers half of its length in pauses.
    const pauseMs = Math.max(0, jitterMs - MARGIN.ms / 2);
    const windowMs = roundTripMs - latest.queueMs + pauseMs + Math.max(marginMs, growthMs);
    this.#hasBeenLimited ||= latest.wasLimited;
    if (!latest.wasLimited) this.#decay(latest.spanMs);
    // Below a full packet the headers cost too much, unless a packet would take over half a second.
    const smallest = this.#hasBeenLimited ? Math.min(Math.max(least, 500 * rate), packet) : packet;
    this.#frameBytes = Math.min(Math.max(smallest, FRAME_MS * rate), most);
    this.#targetBytes = Math.max(
      rate * windowMs + smallest,
      this.#hasBeenLimited ? least : FIRST_WINDOW_BYTES,
    );
  }

  /** Probes are aligned on the clock, so that streams that share a link empty it together. */
  #periodOf(atMs: number): number {
    const periods = Math.ceil((ROUND_TRIPS_PER_PROBE * this.#model.intervalMs) / PROBE_EVERY_MS);
    return Math.floor(atMs / (periods * PROBE_EVERY_MS));
  }
}
