import type { SocketAccount } from '../../net/memory/account.js';
import type { Clock } from '../../util/clock.js';
import type { Bus } from './bus.js';

/**
 * A slow reader can drain one member's queues for minutes, while the leg to the other member stands
 * still. So each member says which of its readers make progress, and the other does not cut those circuits.
 */
export class LegActivity {
  readonly #clock: Clock;
  readonly #bus: Bus;
  #reportedMs = 0;
  readonly #legs = new Map<string, SocketAccount>();

  constructor(clock: Clock, bus: Bus) {
    this.#clock = clock;
    this.#bus = bus;
  }

  /** A leg is named after the reservation that it used. */
  add({ member, ticket }: { member: string; ticket: number }, leg: SocketAccount): void {
    const name = `${member} ${ticket}`;
    this.#legs.set(name, leg);
    leg.stream.once('close', () => this.#legs.delete(name));
  }

  /** Call it every second or so. A leg's source is the peer at this member. */
  report(): void {
    const legs = [...this.#legs]
      .filter(([, leg]) => leg.source.progressMs >= this.#reportedMs)
      .map(([name]) => name);
    this.#reportedMs = this.#clock.monotonicMs();
    if (legs.length > 0) this.#bus.broadcast({ type: 'reading', legs });
  }

  markActive(names: readonly string[]): void {
    for (const name of names) {
      const leg = this.#legs.get(name);
      if (!leg) continue;
      leg.hasDrained = true;
      leg.markProgress();
    }
  }
}
