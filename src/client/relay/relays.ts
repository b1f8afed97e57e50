import { addressesOf } from '../../net/lookup.js';
import { canonicalRoute, requireRoute } from '../../net/transport/route.js';
import { within, type Clock } from '../../util/clock.js';

const AVOID_MS = 30_000;
const STRAGGLER_MS = 1500;
const LOOKUP_MS = 5000;

/** The relays that a peer may use, in the order in which it tries them. */
export class Relays {
  /** The relay that holds the peer's reservation. It is tried first, so it gets the record too. */
  home: string | undefined;
  readonly configured: readonly string[];
  readonly #clock: Clock;
  #replacements: readonly string[] = [];
  readonly #avoidedUntilMs = new Map<string, number>();

  constructor(clock: Clock, routes: readonly string[]) {
    this.#clock = clock;
    if (typeof routes === 'string' || routes.length === 0)
      throw new TypeError('relays must be a list of one or more relays');
    this.configured = routes.map(canonicalRoute);
  }

  get order(): string[] {
    const nowMs = this.#clock.monotonicMs();
    for (const [route, untilMs] of this.#avoidedUntilMs) {
      if (untilMs <= nowMs) this.#avoidedUntilMs.delete(route);
    }
    const rank = (route: string): number => Number(this.#avoidedUntilMs.has(route));
    const all = [...(this.home ? [this.home] : []), ...this.#replacements, ...this.configured];
    return [...new Set(all)].sort((a, b) => rank(a) - rank(b));
  }

  /** The configured relays that come before the home relay. */
  get preferred(): string[] {
    const index = this.configured.indexOf(this.home ?? '');
    return index === -1 ? [...this.configured] : this.configured.slice(0, index);
  }

  /** The IP address of the relay that is asked first. */
  async firstIp(): Promise<string | undefined> {
    const lookup = addressesOf(requireRoute(this.home ?? this.configured[0] ?? '').host).catch(
      () => [],
    );
    return (await within(this.#clock, LOOKUP_MS, lookup))?.[0];
  }

  /** For a while, `route` is tried last. */
  avoid(route: string): void {
    this.#avoidedUntilMs.set(route, this.#clock.monotonicMs() + AVOID_MS);
  }

  settleOn(route: string): void {
    this.home = route;
    this.#avoidedUntilMs.delete(route);
  }

  /** The home relay is going away. */
  leave(replacements: readonly string[]): void {
    if (this.home) this.avoid(this.home);
    this.#replacements = replacements.map(canonicalRoute);
  }

  /** Runs `work` at each relay until it succeeds. If none does, it throws the first failure. */
  async first<T>(work: (route: string) => Promise<T>, order = this.order): Promise<T> {
    const failures: unknown[] = [];
    for (const route of order) {
      try {
        return await this.#run(route, work);
      } catch (error) {
        failures.push(error);
      }
    }
    throw failures[0];
  }

  /** Runs `work` at all relays at once. Once one has succeeded, the others get only a moment more. */
  async all<T>(work: (route: string) => Promise<T>): Promise<T[]> {
    const results: T[][] = [];
    const attempts = this.order.map(
      async (route, i) => (results[i] = [await this.#run(route, work)]),
    );
    await Promise.any(attempts).catch((error: unknown) => {
      throw (error as AggregateError).errors[0];
    });
    await within(this.#clock, STRAGGLER_MS, Promise.allSettled(attempts));
    return results.flat();
  }

  async #run<T>(route: string, work: (route: string) => Promise<T>): Promise<T> {
    try {
      return await work(route);
    } catch (error) {
      // Only a timeout is remembered, because other failures cost little time.
      if ((error as NodeJS.ErrnoException).code === 'ETIMEDOUT') this.avoid(route);
      throw error;
    }
  }
}
