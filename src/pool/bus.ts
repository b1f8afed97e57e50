import { randomUUID } from 'node:crypto';
import { every, type Clock, type Timer } from '../base/clock.js';
import { deriveSecret } from '../wire/identity.js';
import { POOL_VERSION, type Fact, type Letter } from './facts.js';
import { Seal } from './seal.js';
import { Store } from './store.js';

const HEARTBEAT_MS = 1000;
export const FACTS_PER_LETTER = 100;

/** Sealed letters between members, over the store's publish and subscribe. The store keeps none. */
export class Bus {
  /** New at each start, so that a restarted member is never taken for its old self. */
  readonly self = randomUUID();
  /** Starts every channel and key. Pools with different secrets can share a store. */
  readonly prefix: string;
  readonly store: Store;
  readonly #seal: Seal<Letter>;
  readonly #route: string;
  readonly #heartbeat: Timer;
  #facts: Fact[] = [];
  #number = 0;

  constructor(
    clock: Clock,
    url: string,
    secret: Uint8Array,
    route: string,
    hear: (letter: Letter) => void,
  ) {
    const name = deriveSecret(secret, 'pool name').toString('hex', 0, 8);
    this.prefix = `nodera-rendezvous:${POOL_VERSION}:${name}:`;
    this.#seal = new Seal(secret, 'pool letters');
    this.#route = route;
    this.store = new Store(clock, url, [`${this.prefix}all`, this.prefix + this.self]);
    this.store.on('up', () => this.flush());
    this.store.on('message', (sealed) => {
      const letter = this.#seal.open(sealed);
      if (letter) hear(letter);
    });
    this.#heartbeat = every(clock, HEARTBEAT_MS, () => this.flush());
  }

  /** Goes to every member, this one too, with the other facts of this turn. */
  tell(fact: Fact): void {
    const count = this.#facts.push(fact);
    if (count === FACTS_PER_LETTER) this.flush();
    else if (count === 1) setImmediate(() => this.flushFacts());
  }

  flushFacts(): void {
    if (this.#facts.length > 0) this.flush();
  }

  /** A letter that cannot be sent still uses its number, so the others know that they have missed one. */
  flush(): void {
    const facts = this.#facts;
    this.#facts = [];
    this.send('all', {
      from: this.self,
      type: 'news',
      number: ++this.#number,
      route: this.#route,
      facts,
    });
  }

  send(to: string, letter: Letter): void {
    if (this.store.isUp) this.store.publish(this.prefix + to, this.#seal.close(letter));
  }

  leave(): void {
    this.#heartbeat.cancel();
    this.flush();
    this.send('all', { from: this.self, type: 'leaving' });
  }
}
