import { Circuits, type CircuitParts } from './circuits.js';
import { Lines } from './lines.js';
import type { RegisteredFrom, RelayPool } from './ports.js';
import { Punches } from './punches.js';
import { Reservations } from './reservations.js';
import { Switchboard } from './switchboard.js';

export interface RelayParts extends CircuitParts {
  readonly hmacKey: Uint8Array;
  readonly registeredFrom: RegisteredFrom;
  readonly pool: RelayPool | undefined;
}

/** The relay's tables, joined, and whether it takes new work. */
export class Relay {
  readonly lines: Lines;
  readonly reservations: Reservations;
  readonly circuits: Circuits;
  readonly switchboard: Switchboard;
  readonly punches: Punches;
  #draining = false;

  constructor(parts: RelayParts) {
    const lines = (this.lines = new Lines(parts.clock, parts.registeredFrom));
    const reservations = (this.reservations = new Reservations(parts, lines));
    const circuits = (this.circuits = new Circuits(parts, () => this.enforceBudget()));
    this.switchboard = new Switchboard({ ...parts, lines, reservations, circuits });
    this.punches = new Punches(parts, lines);
  }

  get sizes(): Lines['sizes'] &
    Record<
      'reservations' | 'waitingCalls' | 'circuits' | 'circuitBufferBytes' | 'punchPairs',
      number
    > {
    return {
      ...this.lines.sizes,
      reservations: this.reservations.size,
      waitingCalls: this.switchboard.waiting,
      circuits: this.circuits.size,
      circuitBufferBytes: this.circuits.buffers.totalBytes,
      punchPairs: this.punches.pairs,
    };
  }

  /** Why reservations and calls are refused just now, if they are. */
  get unavailable(): 'draining' | 'budget-exhausted' | undefined {
    if (this.#draining) return 'draining';
    return this.circuits.budget.leftBytes === 0 ? 'budget-exhausted' : undefined;
  }

  /** Takes no more work, and sends every holder away. Only a close makes a Java peer move. */
  drain(notice: Buffer): void {
    this.#draining = true;
    this.switchboard.refuseAll('draining');
    for (const { holder } of this.reservations.all()) {
      holder.send(notice);
      holder.close();
    }
  }

  /** With the budget spent no call can reach a holder here, so each is freed to look elsewhere. */
  enforceBudget(): void {
    if (this.circuits.budget.leftBytes > 0) return;
    this.switchboard.refuseAll('budget-exhausted');
    this.circuits.endAll('budget-exhausted');
    for (const { holder } of this.reservations.all()) holder.close();
  }
}
