import type { Clock } from '../base/clock.js';
import { ExpiringMap } from '../base/expiring-map.js';
import type { Pair } from '../wire/message-types.js';
import { withGoSignal } from '../wire/messages.js';
import type { RelayReporter } from './ports.js';
import type { Reservations } from './reservations.js';

const LEAD_MS = 500;
const REMEMBERED_MS = LEAD_MS + 2000;
export const MAX_PUNCH_PAIRS = 10_000;

/** The same for both directions. */
export const pairKey = ({ namespace, source, target }: Pair): string =>
  (source < target ? source + target : target + source) + namespace;

/** Gives both peers of a pair one instant at which to dial each other. */
export class Punches {
  readonly #clock: Clock;
  readonly #reservations: Reservations;
  readonly #reporter: RelayReporter;
  readonly #goSignals: ExpiringMap<number>;

  constructor(clock: Clock, reservations: Reservations, reporter: RelayReporter) {
    this.#reporter = reporter;
    this.#clock = clock;
    this.#reservations = reservations;
    this.#goSignals = new ExpiringMap(clock, () => MAX_PUNCH_PAIRS);
  }

  get pairs(): number {
    return this.#goSignals.size;
  }

  /** Passes a PunchSync frame on to its target, or drops it where a call would find nobody. */
  forward(pair: Pair, frame: Buffer): void {
    const reservation = this.#reservations.choose(pair.namespace, pair.target);
    if (typeof reservation !== 'object' || reservation.holder.backlogged) return;
    reservation.punched = true;
    reservation.holder.send(withGoSignal(frame, this.#goSignal(pair)));
  }

  #goSignal(pair: Pair): number {
    const key = pairKey(pair);
    let goSignalMs = this.#goSignals.get(key);
    if (goSignalMs === undefined) {
      goSignalMs = this.#clock.wallMs() + LEAD_MS;
      this.#goSignals.set(key, goSignalMs, REMEMBERED_MS);
      this.#reporter.punchSignalled(pair);
    }
    return goSignalMs;
  }
}
