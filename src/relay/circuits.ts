import { BufferLimit } from '../base/buffer-limit.js';
import { every, type Clock, type Timer } from '../base/clock.js';
import type { CircuitEnd } from '../base/reasons.js';
import type { Pair } from '../wire/message-types.js';
import type { Budget } from './budget.js';
import { Circuit, type Exchange } from './circuit.js';
import type { Ceilings, Leg, RelayLimits, RelayReporter } from './ports.js';
import { Shaper } from './shaper.js';

const IDLE_CHECK_MS = 250;
/** Room for 1024 directions at full tilt that wait at one time, for a slow reader or the shaper. */
const MAX_CIRCUIT_BUFFER_BYTES = 128 * 1024 * 1024;

export interface CircuitParts {
  readonly clock: Clock;
  readonly limits: RelayLimits;
  readonly budget: Budget;
  readonly reporter: RelayReporter;
}

/** The live circuits. One timer watches them all for idleness, and only while there are any. */
export class Circuits implements Exchange {
  readonly clock: Clock;
  readonly traffic = { toHost: 0, toCaller: 0 };
  openLegs = 0;
  readonly budget: Budget;
  readonly shaper: Shaper;
  readonly buffers: BufferLimit;
  readonly budgetSpent: () => void;
  readonly #limits: RelayLimits;
  readonly #reporter: RelayReporter;
  readonly #live = new Set<Circuit>();
  #idleCheck: Timer | undefined;

  constructor({ clock, limits, reporter, budget }: CircuitParts, budgetSpent: () => void) {
    this.budget = budget;
    this.shaper = new Shaper(clock, limits);
    this.buffers = new BufferLimit(MAX_CIRCUIT_BUFFER_BYTES, (socket) =>
      reporter.refused('buffer-limit', socket.remoteAddress ?? ''),
    );
    this.budgetSpent = budgetSpent;
    this.clock = clock;
    this.#limits = limits;
    this.#reporter = reporter;
  }

  get size(): number {
    return this.#live.size;
  }

  open(pair: Pair, caller: Leg, host: Leg, ceilings: Ceilings): void {
    const circuit = new Circuit(this, caller, host, ceilings);
    this.#live.add(circuit);
    this.#idleCheck ??= every(this.clock, IDLE_CHECK_MS, () => this.#review());
    this.#reporter.circuitOpened(pair);
    circuit.start(caller, host);
  }

  endAll(reason: CircuitEnd): void {
    for (const circuit of this.#live) circuit.end(reason);
  }

  ended(circuit: Circuit, reason: CircuitEnd, durationMs: number): void {
    this.#live.delete(circuit);
    if (this.#live.size === 0) {
      this.#idleCheck?.cancel();
      this.#idleCheck = undefined;
    }
    this.#reporter.circuitEnded(reason, durationMs);
  }

  #review(): void {
    const nowMs = this.clock.monotonicMs();
    const limitMs = this.#limits.circuit_idle_timeout_seconds * 1000;
    for (const circuit of this.#live) {
      circuit.account();
      if (circuit.idleMs(nowMs) >= limitMs) circuit.end('idle-timeout');
    }
  }
}
