import type { Clock } from '../base/clock.js';
import type { Refusal } from '../base/reasons.js';
import { Circuits } from './circuits.js';
import type { RegisteredFrom, RelayLimits, RelayReporter } from './ports.js';
import { Punches } from './punches.js';
import { Reservations } from './reservations.js';
import { Switchboard } from './switchboard.js';

export interface RelayParts {
  readonly clock: Clock;
  readonly limits: RelayLimits;
  readonly hmacKey: Uint8Array;
  readonly registeredFrom: RegisteredFrom;
  readonly reporter: RelayReporter;
}

/** The relay's tables, joined, and whether it takes new work. */
export class Relay {
  readonly reservations: Reservations;
  readonly circuits: Circuits;
  readonly switchboard: Switchboard;
  readonly punches: Punches;
  #draining = false;

  constructor({ clock, limits, hmacKey, registeredFrom, reporter }: RelayParts) {
    this.reservations = new Reservations(clock, limits, hmacKey, registeredFrom);
    this.circuits = new Circuits(clock, limits, reporter);
    this.switchboard = new Switchboard(clock, this.reservations, this.circuits);
    this.punches = new Punches(clock, this.reservations);
  }

  /** Why reservations and calls are refused just now, if they are. */
  get unavailable(): Refusal | undefined {
    return this.#draining ? 'draining' : undefined;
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
}
