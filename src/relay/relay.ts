import { EventEmitter } from 'node:events';
import type { Clock } from '../util/clock.js';
import type { CircuitEnd, Refusal } from '../wire/reasons.js';
import type { Budget } from './budget.js';
import { CallQueue } from './call-queue.js';
import { Circuits } from './circuits.js';
import type { RelayContext, RelayEvents, ReservationSource } from './interfaces.js';
import { Punches } from './punches.js';
import { ReservationIndex, type Registrations } from './reservation-index.js';
import { Reservations } from './reservations.js';
import type { RelaySettings } from './settings.js';

/** Joins the relay's parts, and decides whether it takes new work. */
export class Relay extends EventEmitter<RelayEvents> implements RelayContext {
  readonly clock: Clock;
  readonly settings: RelaySettings;
  readonly budget: Budget;
  readonly index: ReservationIndex;
  readonly reservations: Reservations;
  readonly circuits: Circuits;
  readonly calls: CallQueue;
  readonly punches: Punches;
  /** A service may set this, to reach reservations at other daemons. */
  source: ReservationSource | undefined;
  #draining = false;
  #paused = false;

  constructor(clock: Clock, settings: RelaySettings, budget: Budget, registrations: Registrations) {
    super();
    this.clock = clock;
    this.settings = settings;
    this.budget = budget;
    this.index = new ReservationIndex(clock, registrations);
    this.reservations = new Reservations(this, this.index);
    this.circuits = new Circuits(this, budget);
    // Deferred, because the write that spends the budget may come in the middle of a grant or a bridge.
    budget.onSpent = () => queueMicrotask(() => this.enforceBudget());
    this.calls = new CallQueue(this);
    this.index.onGraceEnd = (namespace, id) => this.calls.matchSoon(namespace, id);
    this.punches = new Punches(this, this.index);
  }

  /** The keys are `table_size` labels. Dashboards know hosts as `lines`, and grace periods as `gaps`. */
  get sizes() {
    return {
      lines: this.index.hosts,
      gaps: this.index.gracePeriods,
      reservations: this.reservations.size,
      waitingCalls: this.calls.waiting,
      recentCallers: this.calls.priority.size,
      circuits: this.circuits.size,
      punchPairs: this.punches.pairs,
    };
  }

  /** The reason for which reservations and calls are refused at present, if they are. */
  get unavailable(): 'draining' | 'budget-exhausted' | undefined {
    if (this.#draining || this.#paused) return 'draining';
    return this.budget.leftBytes === 0 ? 'budget-exhausted' : undefined;
  }

  /** The state shown to the operator. Peers are told `draining` for both a pause and a shutdown. */
  get state(): 'serving' | 'paused' | 'draining' | 'budget-exhausted' {
    return this.#paused && !this.#draining ? 'paused' : (this.unavailable ?? 'serving');
  }

  /** While it is paused, new work is refused, and open circuits go on. */
  setPaused(paused: boolean): void {
    this.#paused = paused;
    if (paused) this.calls.refuseAll('draining');
    this.emit('pauseChanged');
  }

  /** Refuses new work, and sends each holder the notice. Their connections stay open. */
  drain(notice: Buffer): void {
    this.#draining = true;
    this.calls.refuseAll('draining');
    for (const { holder } of this.reservations.all()) holder.send(notice);
    this.reservations.suspendAll();
  }

  /** Closes every reserved connection. A Java peer moves to another relay only when that happens. */
  closeHolders(): void {
    for (const { holder } of this.reservations.all()) holder.close();
  }

  /** Once the budget is spent, ends all circuits and closes reserved peers, so that they try another relay. */
  enforceBudget(): void {
    if (this.budget.leftBytes === 0) this.closeAll('budget-exhausted', 'budget-exhausted');
  }

  closeAll(refusal: Refusal, end: CircuitEnd): void {
    this.calls.refuseAll(refusal);
    this.circuits.endAll(end);
    this.closeHolders();
  }
}
