import { every, type Clock, type Timer } from '../util/clock.js';
import { countInSlices } from '../util/slices.js';
import type { Pair } from '../wire/message-types.js';
import type { CircuitEnd } from '../wire/reasons.js';
import type { Budget } from './budget.js';
import { Circuit, type CircuitContext } from './circuit.js';
import type { CircuitInfo, CircuitLimits, Leg, RelayContext } from './interfaces.js';
import type { RelaySettings } from './settings.js';
import { Shaper } from './shaper.js';

const IDLE_CHECK_MS = 250;

/** The live circuits. One timer watches them all for idleness, and only while there are any. */
export class Circuits implements CircuitContext {
  readonly clock: Clock;
  readonly settings: RelaySettings;
  readonly traffic = { toHost: 0, toCaller: 0 };
  readonly budget: Budget;
  /** Holds all circuits to `relay_bytes_per_second` and to the budget's pace. */
  readonly shaper: Shaper;
  openLegs = 0;
  lastId = 0;
  readonly #relay: RelayContext;
  readonly #live = new Set<Circuit>();
  #idleCheck: Timer | undefined;

  constructor(relay: RelayContext, budget: Budget) {
    const { clock, settings } = relay;
    this.clock = clock;
    this.settings = settings;
    this.budget = budget;
    this.shaper = new Shaper(clock, () => this.#rate);
    this.#relay = relay;
  }

  get size(): number {
    return this.#live.size;
  }

  /** The rate setting goes by payload, and the pace by all that is billed. The shaper runs at the lower. */
  get billedWeight(): number {
    const { pace } = this.budget;
    return pace === Infinity ? 0 : this.#rate / pace;
  }

  get #rate(): number {
    return Math.min(this.settings.relay_bytes_per_second || Infinity, this.budget.pace);
  }

  open(pair: Pair, caller: Leg, host: Leg, limits: CircuitLimits): void {
    const circuit = new Circuit(this, pair.namespace, caller, host, limits);
    this.#live.add(circuit);
    if (this.size === 1)
      this.#idleCheck = every(this.clock, IDLE_CHECK_MS, () => this.#checkIdle());
    this.#relay.emit('circuitOpened', pair);
    circuit.start(caller, host);
  }

  all(): CircuitInfo[] {
    return [...this.#live];
  }

  /** Ends the circuits that match, and returns their number. */
  kick(matches: (circuit: CircuitInfo) => boolean): Promise<number> {
    return countInSlices([...this.#live], (circuit) => {
      const isKicked = this.#live.has(circuit) && matches(circuit);
      if (isKicked) circuit.end('kicked');
      return isKicked;
    });
  }

  endAll(reason: CircuitEnd): void {
    for (const circuit of this.#live) circuit.end(reason);
  }

  ended(circuit: Circuit, reason: CircuitEnd): void {
    this.#live.delete(circuit);
    if (this.#live.size === 0) this.#idleCheck?.cancel();
    this.#relay.emit('circuitEnded', reason, this.clock.monotonicMs() - circuit.startedMs, circuit);
  }

  /** Each check adds a fixed time, so a process that was suspended does not time its circuits out. */
  #checkIdle(): void {
    const limitMs = this.settings.circuit_idle_timeout_seconds * 1000;
    for (const circuit of this.#live) {
      if (circuit.tick(IDLE_CHECK_MS) >= limitMs) circuit.end('idle-timeout');
    }
  }
}
