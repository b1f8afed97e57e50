import { every, pause, waitUntil, type Clock, type Timer } from '../base/clock.js';
import { messageOf } from '../base/errors.js';
import type { DirectoryFact, Replica } from '../directory/replica.js';
import { zeroes } from '../observe/activity.js';
import type { Logger } from '../observe/log.js';
import type { Metrics } from '../observe/metrics.js';
import type { ExtensionStatus } from '../observe/vitals.js';
import type { Pooling } from '../pooling.js';
import type { PresenceStore, PresenceTable } from '../presence/table.js';
import type { FarEnd, Offer, WaitingCall } from '../relay/ports.js';
import type { Relay } from '../relay/relay.js';
import type { ForwardedCall } from '../server/ports.js';
import type { Settings } from '../settings/table.js';
import { hexBytes } from '../wire/ids.js';
import type { Pair } from '../wire/message-types.js';
import { Bus } from './bus.js';
import { packed, plainOffer, type Fact, type Letter } from './facts.js';
import { Legs } from './legs.js';
import { Member } from './member.js';
import { PoolPresence } from './presence.js';
import { RemoteOffers } from './remote-offers.js';
import { apply, factsFor, type Tables } from './tables.js';

const REVIEW_MS = 500;
/** The longest that a start waits to learn of the other members, and a stop for its last letters. */
const JOIN_MS = 1000;
const INTRODUCTIONS_MS = 100;
/** Far above any honest PunchSync. It keeps the store from becoming a channel for payload. */
const MAX_PUNCH_BYTES = 4096;
const LEG_OUTCOMES = ['bridged', 'declined', 'failed'] as const;

export interface PoolParts {
  readonly clock: Clock;
  readonly settings: Settings;
  readonly log: Logger;
  readonly failed: (what: string, error: unknown) => void;
}

export class Pool implements Pooling {
  readonly secret: Buffer;
  readonly #parts: PoolParts;
  readonly #bus: Bus;
  readonly #legs: Legs;
  readonly #members = new Map<string, Member>();
  readonly #legCounts = zeroes(LEG_OUTCOMES);
  readonly #reviews: Timer;
  #tables: Tables | undefined;
  #presence: PoolPresence | undefined;
  /** Why the store is down; empty while it is up, and undefined before the first attempt ends. */
  #outage: string | undefined;
  #loggedMembers = 1;

  constructor(parts: PoolParts) {
    const { clock, settings } = parts;
    this.#parts = parts;
    this.secret = hexBytes(settings.pool_secret_hex);
    this.#bus = new Bus(clock, settings.pool_url, this.secret, settings.pool_route, (letter) =>
      this.#hear(letter),
    );
    this.#legs = new Legs(this.secret, this.#bus.self);
    this.#bus.store.on('down', (cause) => this.#storeDown(cause));
    this.#reviews = every(clock, REVIEW_MS, () => this.#review());
  }

  get hasOthers(): boolean {
    return this.#present.length > 0;
  }

  get #present(): Member[] {
    return [...this.#members.values()].filter((member) => member.isPresent);
  }

  async join(replica: Replica, relay: Relay): Promise<void> {
    const { clock } = this.#parts;
    this.#tables = { replica, relay };
    await waitUntil(clock, JOIN_MS, () => this.#outage !== undefined);
    if (this.#outage !== '') return;
    await pause(clock, INTRODUCTIONS_MS);
    await waitUntil(clock, JOIN_MS, () => !this.#present.some((member) => member.isCatchingUp));
  }

  changed(fact: DirectoryFact): void {
    this.#bus.tell(packed(fact));
  }

  offered(offer: Offer): void {
    this.#bus.tell({ type: 'offered', ...plainOffer(offer) });
  }

  withdrawn(offer: Offer, free: boolean): void {
    this.#bus.tell({ type: 'withdrawn', free, ...plainOffer(offer) });
  }

  waiting(call: WaitingCall, isWaiting: boolean): void {
    this.#bus.tell({ type: 'waiting', isWaiting, ...call });
  }

  punched({ namespace, source, target }: Pair, goSignalMs: number, frame?: Buffer): boolean {
    if (!this.hasOthers || (frame?.length ?? 0) > MAX_PUNCH_BYTES) return false;
    this.#bus.tell({
      type: 'punched',
      namespace,
      source,
      target,
      goSignalMs,
      frame: frame?.toString('base64'),
    });
    return true;
  }

  readLeg(frame: Buffer): ForwardedCall | undefined {
    return this.#legs.read(frame);
  }

  sharePresence(table: PresenceTable): PresenceStore {
    return (this.#presence = new PoolPresence(this.#parts.clock, this.#bus, table));
  }

  addMetrics(metrics: Metrics): void {
    metrics.gauge('pool_store_up', "1 while the pool's store answers", () =>
      Number(this.#outage === ''),
    );
    metrics.gauge(
      'pool_members',
      'Members in view, this one included',
      () => this.#present.length + 1,
    );
    metrics.gauge('pool_presence_failing', '1 while the store rejects presence records', () =>
      Number(this.#presence?.isFailing === true),
    );
    metrics.counter('pool_legs_total', 'Calls sent to another member', () =>
      LEG_OUTCOMES.map((outcome) => [{ outcome }, this.#legCounts[outcome]]),
    );
  }

  status(): ExtensionStatus {
    if (this.#outage === '' && this.#presence?.isFailing) {
      return {
        name: 'Pool',
        text: 'The store rejects presence records. See the log.',
        isHealthy: false,
      };
    }
    const isHealthy = this.#outage === '';
    const text = isHealthy
      ? `Members in view: ${this.#present.length + 1}`
      : `The store is down, so this member serves alone: ${this.#outage ?? 'connecting'}`;
    return { name: 'Pool', text, isHealthy };
  }

  async stop(): Promise<void> {
    this.#reviews.cancel();
    this.#bus.leave();
    await waitUntil(this.#parts.clock, JOIN_MS, () => this.#bus.store.unsentBytes === 0);
    this.#bus.store.close();
  }

  #hear(letter: Letter): void {
    const tables = this.#tables;
    if (!tables) return;
    // Only a letter that arrives shows that the store works in both directions.
    if (this.#outage !== '') this.#parts.log.info("the pool's store is up");
    this.#outage = '';
    try {
      if (letter.from !== this.#bus.self) this.#member(letter.from, tables).hear(letter);
      else if (letter.type === 'news') for (const fact of letter.facts) this.#hearOwn(fact, tables);
    } catch (error) {
      this.#parts.failed('pool-letter', error);
    }
  }

  /** Go-signals take effect in the order in which the store passes them on, this member's too. */
  #hearOwn(fact: Fact, tables: Tables): void {
    if (fact.type === 'punched') apply(fact, tables);
  }

  #member(id: string, tables: Tables): Member {
    const known = this.#members.get(id);
    if (known) return known;
    const { clock } = this.#parts;
    const offers = new RemoteOffers(clock, tables.relay, (ticket, pair) =>
      this.#dial(member.route, id, { ticket, pair }),
    );
    const member: Member = new Member(id, clock, this.#bus, {
      apply: (fact) => apply(fact, tables, offers),
      distrust: () => offers.clear(),
      facts: (missedMs) => factsFor(tables, missedMs),
    });
    this.#members.set(id, member);
    return member;
  }

  async #dial(route: string, member: string, call: ForwardedCall): Promise<FarEnd | undefined> {
    try {
      const answer = await this.#legs.open(route, { member, ...call });
      this.#legCounts[typeof answer === 'string' ? 'declined' : 'bridged']++;
      return typeof answer === 'string' ? undefined : answer;
    } catch (error) {
      this.#legCounts.failed++;
      this.#parts.failed('pool-leg', `cannot reach the member at ${route}: ${messageOf(error)}`);
      return undefined;
    }
  }

  #storeDown(cause: string): void {
    if (!this.#outage) this.#parts.log.warn({ cause }, "the pool's store is down: serving alone");
    this.#outage = cause || 'unknown';
    for (const member of this.#present) member.markAbsent();
  }

  #review(): void {
    for (const [id, member] of this.#members) {
      member.review();
      if (member.isForgotten) this.#members.delete(id);
    }
    const members = this.#present.length + 1;
    if (members !== this.#loggedMembers) this.#parts.log.info({ members }, 'the pool has changed');
    this.#loggedMembers = members;
    this.#presence
      ?.restore()
      .catch((error: unknown) => this.#parts.failed('pool-presence', messageOf(error)));
  }
}
