import { plainEndpoint } from '../base/endpoint.js';

/** The relays that a peer may use, in the order in which it tries them. */
export class Relays {
  readonly #configured: readonly string[];
  #order: readonly string[];
  #current: string;

  constructor(routes: readonly string[]) {
    this.#order = this.#configured = routes.map(plainEndpoint);
    const [first] = this.#order;
    if (first === undefined) throw new TypeError('relays must name at least one relay');
    this.#current = first;
  }

  get current(): string {
    return this.#current;
  }

  /** Makes `route` the one to try first, and tells whether that is a change. */
  settleOn(route: string): boolean {
    const moved = route !== this.#current;
    this.#current = route;
    this.#order = [...new Set([route, ...this.#order])];
    return moved;
  }

  /** The current relay is going away. It is still tried, last: it may come back. */
  leave(replacements: readonly string[]): void {
    const others = new Set([...replacements.map(plainEndpoint), ...this.#configured]);
    others.delete(this.#current);
    this.#order = [...others, this.#current];
  }

  /** The result from the first relay at which `work` succeeds, or else the first failure. */
  async first<T>(work: (route: string) => Promise<T>): Promise<T> {
    const failures: unknown[] = [];
    for (const route of this.#order) {
      try {
        return await work(route);
      } catch (error) {
        failures.push(error);
      }
    }
    throw failures[0];
  }
}
