import { BufferLimit } from '../net/buffer-limit.js';
import { every, type Clock, type Timer } from '../util/clock.js';
import type { CircuitEnd } from '../wire/reasons.js';
import type { Pair } from '../wire/message-types.js';
import type { Budget } from './budget.js';
import { Circuit, type CircuitContext } from './circuit.js';
import type { CircuitLimits, Leg, RelayContext } from './interfaces.js';
import { Shaper } from './shaper.js';

const IDLE_CHECK_MS = 250;
/** Enough for 1024 bulk transfers to wait at once, for a slow reader or for the shaper. */
const MAX_CIRCUIT_BUFFER_BYTES = 128 * 1024 * 1024;

/** The live circuits. One timer watches them all for idleness, and only while there are any. */
export class Circuits implements CircuitContext {
  readonly clock: Clock;
  readonly traffic = { toHost: 0, toCaller: 0 };
  openLegs = 0;
  readonly budget: Budget;
  readonly shaper: Shaper;
  readonly buffers: BufferLimit;
  readonly budgetSpent: () => void;
  readonly #relay: RelayContext;
  readonly #live = new Set<Circuit>();
  #idleCheck: Timer | undefined;

  constructor(relay: RelayContext, budget: Budget, budgetSpent: () => void) {
    this.budget = budget;
    this.shaper = new Shaper(relay.clock, relay.settings);
    this.buffers = new BufferLimit(MAX_CIRCUIT_BUFFER_BYTES, (socket) =>
      relay.emit('refused', 'buffer-limit', socket.remoteAddress ?? ''),
    );
    this.budgetSpent = budgetSpent;
    this.clock = relay.clock;
    this.#relay = relay;
  }

  get size(): number {
    return this.#live.size;
  }

  open(pair: Pair, caller: Leg, host: Leg, limits: CircuitLimits): void {
    const circuit = new Circuit(this, caller, host, limits);
    this.#live.add(circuit);
    if (this.size === 1)
      this.#idleCheck = every(this.clock, IDLE_CHECK_MS, () => this.#checkIdle());
    this.#relay.emit('circuitOpened', pair);
    circuit.start(caller, host);
  }

  endAll(reason: CircuitEnd): void {
    for (const circuit of this.#live) circuit.end(reason);
  }

  ended(circuit: Circuit, reason: CircuitEnd, durationMs: number): void {
    this.#live.delete(circuit);
    if (this.#live.size === 0) this.#idleCheck?.cancel();
    this.#relay.emit('circuitEnded', reason, durationMs);
  }

  #checkIdle(): void {
    const nowMs = this.clock.monotonicMs();
    const limitMs = this.#relay.settings.circuit_idle_timeout_seconds * 1000;
    for (const circuit of this.#live) {
      circuit.account();
      if (circuit.idleMs(nowMs) >= limitMs) circuit.end('idle-timeout');
    }
  }
}
