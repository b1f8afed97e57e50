import type { Clock, Timer } from '../util/clock.js';
import type { RelaySettings } from './settings.js';

const TICK_MS = 10;
const BURST_SECONDS = 0.25;
/** About one packet. Smaller grants would spend more on system calls than they gain in fairness. */
const QUANTUM_BYTES = 1400;

const burstBytes = (rate: number): number =>
  rate === 0 ? Infinity : Math.max(1, Math.floor(rate * BURST_SECONDS));

/** A token bucket. It starts full, and a rate of 0 means no limit. */
export class Bucket {
  bytes = Infinity;
  #filledMs = 0;

  refill(rate: number, nowMs: number): void {
    const earned = rate === 0 ? Infinity : (rate * (nowMs - this.#filledMs)) / 1000;
    this.bytes = Math.min(burstBytes(rate), this.bytes + earned);
    this.#filledMs = nowMs;
  }
}

export interface Shaped {
  readonly bucket: Bucket;
  /** Bytes that are read and wait for the shaper. */
  readonly heldBytes: number;
  release(bytes: number): void;
}

/** Limits each circuit's rate and the relay's total rate. Waiting circuits are served round-robin. */
export class Shaper {
  readonly #clock: Clock;
  readonly #rates: RelaySettings;
  readonly #shared = new Bucket();
  /** The circuit that was served longest ago comes first. */
  readonly #waiting = new Set<Shaped>();
  #tick: Timer | undefined;

  constructor(clock: Clock, rates: RelaySettings) {
    this.#clock = clock;
    this.#rates = rates;
  }

  /** Returns how many of `bytes` may go now. The rest are granted later, through `release`. */
  take(circuit: Shaped, bytes: number): number {
    const { circuit_bytes_per_second: ownRate, relay_bytes_per_second: sharedRate } = this.#rates;
    if (ownRate === 0 && sharedRate === 0) return bytes;
    const nowMs = this.#clock.monotonicMs();
    circuit.bucket.refill(ownRate, nowMs);
    // While circuits wait, new tokens go to them first.
    if (this.#waiting.size === 0) this.#shared.refill(sharedRate, nowMs);
    const granted = this.#spend(circuit, bytes);
    if (granted < bytes) this.#wait(circuit);
    return granted;
  }

  forget(circuit: Shaped): void {
    this.#waiting.delete(circuit);
  }

  #spend({ bucket }: Shaped, most: number): number {
    const bytes = Math.floor(Math.min(most, bucket.bytes, this.#shared.bytes));
    bucket.bytes -= bytes;
    this.#shared.bytes -= bytes;
    return bytes;
  }

  #wait(circuit: Shaped): void {
    this.#waiting.add(circuit);
    this.#schedule();
  }

  #schedule(): void {
    if (this.#tick) return;
    this.#tick = this.#clock.after(TICK_MS, () => {
      this.#tick = undefined;
      this.#serveRound();
      if (this.#waiting.size > 0) this.#schedule();
    });
  }

  #serveRound(): void {
    const { circuit_bytes_per_second: ownRate, relay_bytes_per_second: sharedRate } = this.#rates;
    const nowMs = this.#clock.monotonicMs();
    const quantum = Math.min(QUANTUM_BYTES, burstBytes(ownRate), burstBytes(sharedRate));
    this.#shared.refill(sharedRate, nowMs);
    let unserved = this.#waiting.size;
    for (const circuit of [...this.#waiting]) {
      const fairShare = Math.max(quantum, this.#shared.bytes / unserved--);
      const minGrant = Math.min(quantum, circuit.heldBytes);
      if (this.#shared.bytes < minGrant) return;
      circuit.bucket.refill(ownRate, nowMs);
      if (circuit.bucket.bytes < minGrant) continue;
      this.#waiting.delete(circuit);
      circuit.release(this.#spend(circuit, Math.min(fairShare, circuit.heldBytes)));
      if (circuit.heldBytes > 0) this.#waiting.add(circuit);
    }
  }
}
