import type { SocketAccount } from '../../net/memory/account.js';
import type { Clock } from '../../util/clock.js';
import type { Bus } from './bus.js';

/**
 * A slow peer can take minutes to read what one member has buffered, and meanwhile the leg looks idle to the
 * other member. So members broadcast which legs' peers are still reading, and those are not cut as stalled.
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

  /** Broadcasts the legs whose local peer (`source`) has made progress since the last call. Call it every second or so. */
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
