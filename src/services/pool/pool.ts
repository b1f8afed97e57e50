import type { Address } from '../../net/address.js';
import { shareKeyOf } from '../../net/shares.js';
import type { RemoteLeg } from '../../relay/interfaces.js';
import { every, waitUntil, type Timer } from '../../util/clock.js';
import { zeroes } from '../../util/counts.js';
import { messageOf } from '../../util/errors.js';
import type { Host, Service } from '../service.js';
import { by, counter, gauge, type ServiceSummary } from '../status.js';
import { Bus } from './bus.js';
import { LegActivity } from './leg-activity.js';
import { LEG_KIND, Legs, type LegRequest } from './legs.js';
import { ABSENT_MS, Member } from './member.js';
import {
  banStateOf,
  banUpdate,
  fromBase64,
  toBase64,
  type Message,
  type Update,
} from './messages.js';
import { pulledUpdates } from './pulled-updates.js';
import { RelayLink } from './relay-link.js';
import { RemoteReservations } from './remote-reservations.js';
import type { Settings } from './settings.js';
import { SHARED_ROUTE, STORE_DOWN, STORE_FAULT } from './problems.js';
import { Store } from './store.js';

const CHECK_MS = 500;
/** The longest that a start waits for the other members, and a stop for its last messages. */
const JOIN_MS = 1000;
/** A member that cannot finish copying the directory is ready after this long regardless. */
const LONGEST_START_MS = 120_000;
/** A starting member tries to reach the store for this long, before it is ready without the directory. */
const STORE_PATIENCE_MS = 6000;
/** A draining member waits this long before relying on another, in case that one was stopped at the same time. */
const STAND_IN_DELAY_MS = 150;

/** Keeps the list of members, and applies their updates to this daemon's directory and relay. */
export class Pool implements Service {
  readonly sharedStore: Store;
  readonly metrics = [
    gauge('pool_store_up', "1 while the pool's store answers", () => Number(this.#outage === '')),
    gauge('pool_members', 'Members in view, this one included', () => this.#present.length + 1),
    gauge('pool_presence_failing', '1 while the store rejects or evicts presence records', () =>
      Number(this.sharedStore.fault !== ''),
    ),
    counter(
      'pool_repairs_total',
      "Times that another member's directory was found to differ",
      () => this.#repairs,
    ),
    counter('pool_legs_total', 'Calls sent to another member', () =>
      by('outcome', this.#legCounts),
    ),
  ];
  readonly #host: Host;
  readonly #route: string;
  readonly #bus: Bus;
  readonly #legs: Legs;
  readonly #legActivity: LegActivity;
  readonly #relayLink: RelayLink;
  readonly #members = new Map<string, Member>();
  readonly #legCounts = zeroes(['bridged', 'declined', 'failed']);
  readonly #checks: Timer;
  /** Why the store is down. It is empty while the store is up, and undefined until that is known. */
  #outage: string | undefined;
  readonly #startedMs: number;
  #heardMs: number;
  #upSinceMs = 0;
  #drainingSinceMs = -Infinity;
  #isReady = false;
  #repairs = 0;
  #loggedMembers = 1;

  constructor(host: Host, settings: Settings) {
    const { clock, directory, relay, server } = host;
    const store = new Store(clock, settings);
    this.#host = host;
    this.#route = settings.pool_route;
    this.#startedMs = this.#heardMs = clock.monotonicMs();
    this.sharedStore = store.on('down', (cause) => this.#storeDown(cause));
    this.#bus = new Bus(clock, store, {
      summary: () => ({
        route: settings.pool_route,
        state:
          this.#isReady || relay.unavailable === 'draining'
            ? (relay.unavailable ?? 'ready')
            : 'starting',
        digest: directory.replica.digest.total,
      }),
      receive: (message) => this.#receive(message),
    });
    this.#legActivity = new LegActivity(clock, this.#bus);
    this.#legs = new Legs(store.secret, store.self, this.#legActivity);
    this.#relayLink = new RelayLink(relay, this.#bus, () => this.#present.length > 0);
    this.#checks = every(clock, CHECK_MS, () => {
      this.#checkMembers();
      this.#checkProblems();
      this.#checkReady();
      this.#legActivity.report();
    });
    directory.on('update', (update) => this.#bus.broadcast(toBase64(update)));
    host.sharedBans()?.share((state) => this.#bus.broadcast(banUpdate(state)));
    server.handleKind(LEG_KIND, this.#legs.handlerFor(relay));
  }

  get #present(): Member[] {
    return [...this.#members.values()].filter((member) => member.isPresent);
  }

  /** Waits for the store, and then until this daemon is ready. Each wait is limited to JOIN_MS. */
  async join(): Promise<this> {
    const { clock } = this.#host;
    await waitUntil(clock, JOIN_MS, () => this.#outage !== undefined);
    if (this.#outage === '') await waitUntil(clock, JOIN_MS, () => this.isReady());
    return this;
  }

  isReady(): boolean {
    this.#checkReady();
    return this.#isReady;
  }

  hasStandIn(): boolean {
    const isSettled = this.#host.clock.monotonicMs() - this.#drainingSinceMs >= STAND_IN_DELAY_MS;
    return isSettled && this.#present.some((member) => member.state === 'ready');
  }

  drain(): void {
    this.#drainingSinceMs = this.#host.clock.monotonicMs();
    this.#bus.flush();
  }

  summarise(): Partial<ServiceSummary> {
    const members = this.#present.length + 1;
    return { pool: { members, isStoreUp: this.#outage === '', isCopying: !this.#isReady } };
  }

  async stop(): Promise<void> {
    this.#checks.cancel();
    this.#bus.leave();
    await waitUntil(this.#host.clock, JOIN_MS, () => this.sharedStore.unsentBytes === 0);
    this.sharedStore.close();
  }

  #receive(message: Message): void {
    // Only a message that arrives shows that the store works in both directions.
    if (this.#outage !== '') {
      this.#host.problems.clear(STORE_DOWN);
      this.#host.log.info("the pool's store is up");
      this.#upSinceMs = this.#host.clock.monotonicMs();
    }
    this.#outage = '';
    this.#heardMs = this.#host.clock.monotonicMs();
    try {
      if (message.from !== this.sharedStore.self) {
        this.#member(message.from).receive(message);
      } else if (message.type === 'news') {
        // Apply our own punch signals only when the store echoes them, so that all members see one order.
        for (const update of message.facts) if (update.type === 'punched') this.#apply(update);
      }
    } catch (error) {
      this.#host.activity.failed('pool-letter', error);
    }
  }

  /** `reservations` are those of the member that sent the update. */
  #apply(update: Update, reservations?: RemoteReservations): void {
    switch (update.type) {
      case 'lease':
      case 'departure':
      case 'displacement':
      case 'binding':
        this.#host.directory.replica.merge(fromBase64(update));
        break;
      case 'ban':
        this.#host.sharedBans()?.merge(banStateOf(update));
        break;
      case 'offered':
        reservations?.add(update);
        break;
      case 'withdrawn':
        reservations?.withdraw(update, update.free);
        break;
      case 'reading':
        this.#legActivity.markActive(update.legs);
        break;
      case 'waiting':
        this.#relayLink.callOrder.update(update, update.isWaiting);
        break;
      case 'punched': {
        const frame = update.frame ? Buffer.from(update.frame, 'base64') : undefined;
        this.#host.relay.punches.deliver(update, update.goSignalMs, frame);
      }
    }
  }

  #member(id: string): Member {
    const known = this.#members.get(id);
    if (known) return known;
    const reservations = new RemoteReservations(
      this.#host.relay,
      ({ ticket, address }, { pair, caller }) =>
        this.#dial(member.route, { member: id, ticket, pair, caller: caller.address }, address),
    );
    const member: Member = new Member(id, this.#host.clock, this.#bus, {
      digest: this.#host.directory.replica.digest,
      isStarting: () => !this.#isReady,
      repairing: () => this.#repairs++,
      apply: (update) => this.#apply(update, reservations),
      dropReservations: () => reservations.clear(),
      updates: (pull) => pulledUpdates(this.#host, pull),
    });
    this.#members.set(id, member);
    return member;
  }

  async #dial(
    route: string,
    request: LegRequest,
    hostAddress: Address,
  ): Promise<RemoteLeg | undefined> {
    try {
      const answer = await this.#legs.open(route, request);
      this.#legCounts[typeof answer === 'string' ? 'declined' : 'bridged']++;
      if (typeof answer === 'string') return undefined;
      const { conn, early, limits } = answer;
      this.#host.server.meter(conn);
      const account = this.#host.server.memory.open(conn, shareKeyOf(hostAddress));
      conn.stream.once('close', () => account.closed());
      this.#legActivity.add(request, account);
      return { leg: { party: { address: hostAddress }, account, early }, limits };
    } catch (error) {
      this.#legCounts.failed++;
      const cause = `cannot reach the member at ${route}: ${messageOf(error)}`;
      this.#host.activity.failed('pool-leg', cause);
      return undefined;
    }
  }

  #storeDown(cause: string): void {
    this.#host.problems.raise({ ...STORE_DOWN, cause });
    this.#outage = cause || 'unknown';
    for (const member of this.#present) member.markAbsent();
  }

  /** Once this member has the directory, or finds that it cannot get it, it stays ready. */
  #checkReady(): void {
    if (this.#isReady) return;
    const nowMs = this.#host.clock.monotonicMs();
    // PUBLISH returns the number of subscribers, so wait until that many members have been heard from.
    const isDiscovering =
      this.#outage === '' &&
      this.#members.size + 1 < this.sharedStore.subscribers &&
      nowMs - this.#upSinceMs < ABSENT_MS;
    const isCopying = [...this.#members.values()].some((member) => member.isAwaited);
    const isConnecting = this.#outage !== '' && nowMs - this.#heardMs < STORE_PATIENCE_MS;
    const isWaiting = isConnecting || isDiscovering || isCopying;
    this.#isReady = !isWaiting || nowMs - this.#startedMs > LONGEST_START_MS;
    if (this.#isReady) this.#bus.flush();
  }

  #checkMembers(): void {
    for (const [id, member] of this.#members) {
      member.checkTimeouts();
      if (member.isForgotten) this.#members.delete(id);
    }
    const members = this.#present.length + 1;
    if (members === this.#loggedMembers) return;
    this.#loggedMembers = members;
    this.#host.log.info({ members }, 'the pool has changed');
  }

  #checkProblems(): void {
    const { problems } = this.#host;
    const cause = this.sharedStore.fault;
    if (cause) problems.raise({ ...STORE_FAULT, cause });
    else problems.clear(STORE_FAULT);
    if (this.#present.some(({ route }) => route === this.#route)) problems.raise(SHARED_ROUTE);
    else problems.clear(SHARED_ROUTE);
  }
}
