import type { Digest } from '../../directory/digest.js';
import type { Clock } from '../../util/clock.js';
import { UPDATES_PER_MESSAGE, type Bus } from './bus.js';
import { Comparison } from './comparison.js';
import type { Broadcast, Message, Page, PullRequest, Summary, Update } from './messages.js';

/** A member that misses four heartbeats counts as absent. */
export const ABSENT_MS = 4000;
/** A member that returns after this long is treated as new. */
const FORGOTTEN_MS = 600_000;
const PAGE_TIMEOUT_MS = 3000;
/** A pull reaches back this much further, to cover messages that were in flight. */
const OVERLAP_MS = 5000;
const ENTRIES_SEARCHED_PER_PAGE = 5000;

/** This daemon's tables, as one other member reads and changes them. */
export interface LocalTables {
  readonly digest: Digest;
  /** True until this daemon has copied the directory from the others. */
  isStarting(): boolean;
  /** Counts a repair, for the metrics. */
  repairing(): void;
  apply(update: Update): void;
  /** Drops that member's reservations, which may be out of date. */
  dropReservations(): void;
  updates(pull: PullRequest): Iterator<Update | undefined>;
}

/**
 * Tracks one other member. Its broadcasts are numbered, so a gap reveals a lost message.
 * This daemon then pulls what it has missed, a page at a time, so that nothing piles up in the store.
 * The two also compare digests of their directories, and pull the buckets that still differ.
 */
export class Member {
  route = '';
  isPresent = false;
  state: Summary['state'] = 'ready';
  readonly #id: string;
  readonly #clock: Clock;
  readonly #bus: Bus;
  readonly #tables: LocalTables;
  readonly #comparison = new Comparison();
  #sequence = 0;
  #heardMs: number;
  /** Every update that the member sent before this time has been applied here. */
  #syncedMs = -Infinity;
  #pullId = 0;
  /** When the latest page was requested, while a pull is under way. */
  #requestedMs: number | undefined;
  /** The digest buckets that the current pull fetches. Undefined if it fetches missed updates instead. */
  #repairing: number[] | undefined;
  #hasBeenCopied = false;
  #hasLeft = false;
  #serving: { readonly pull: number; readonly updates: Iterator<Update | undefined> } | undefined;

  constructor(id: string, clock: Clock, bus: Bus, tables: LocalTables) {
    this.#id = id;
    this.#clock = clock;
    this.#bus = bus;
    this.#tables = tables;
    this.#heardMs = clock.monotonicMs();
  }

  /** True while a starting daemon should wait for a copy of this member's directory. */
  get isAwaited(): boolean {
    const isGone = this.#hasLeft || this.#clock.monotonicMs() - this.#heardMs > 2 * ABSENT_MS;
    return !this.#hasBeenCopied && !isGone;
  }

  get #isPulling(): boolean {
    return this.#requestedMs !== undefined;
  }

  get isForgotten(): boolean {
    return this.#clock.monotonicMs() - this.#heardMs > FORGOTTEN_MS;
  }

  receive(message: Message): void {
    switch (message.type) {
      case 'news':
        this.#receiveBroadcast(message);
        break;
      case 'leaving':
        this.#hasLeft = true;
        this.markAbsent();
        break;
      case 'compare':
        this.#bus.flushPending();
        this.#bus.send(this.#id, { type: 'buckets', buckets: [...this.#tables.digest.buckets] });
        break;
      case 'buckets':
        this.#repair(message.buckets);
        break;
      case 'pull':
        this.#sendPage(message);
        break;
      case 'page':
        this.#receivePage(message);
    }
  }

  /** Call it every second or so. */
  checkTimeouts(): void {
    const nowMs = this.#clock.monotonicMs();
    if (nowMs - this.#heardMs > ABSENT_MS) this.markAbsent();
    else if (nowMs - (this.#requestedMs ?? nowMs) > PAGE_TIMEOUT_MS) this.#catchUp();
  }

  markAbsent(): void {
    this.isPresent = false;
    this.#requestedMs = this.#serving = undefined;
    this.#tables.dropReservations();
  }

  #receiveBroadcast({ number, route, facts, state, digest }: Broadcast): void {
    if (number <= this.#sequence) return;
    const wasPresent = this.isPresent;
    const isNext = number === this.#sequence + 1;
    this.#heardMs = this.#clock.monotonicMs();
    // A member that is still starting has only what it saved earlier, so there is no need to copy it.
    const isNewcomer = this.#sequence === 0 && state === 'starting';
    if (isNewcomer && !this.#tables.isStarting()) this.#syncedMs = this.#heardMs;
    this.isPresent = true;
    this.route = route;
    this.state = state;
    this.#sequence = number;
    // A new member should not have to wait for a heartbeat to learn of this one.
    if (!wasPresent) this.#bus.flush();
    if (!wasPresent || !isNext) this.#catchUp();
    if (!this.#isPulling) this.#syncedMs = this.#heardMs;
    for (const update of facts) this.#tables.apply(update);
    this.#compare(digest);
  }

  #compare(total: number): void {
    if (this.#isPulling || this.state === 'starting' || this.#tables.isStarting()) return;
    if (total === this.#tables.digest.total) this.#comparison.reset();
    else if (this.#comparison.begin(this.#heardMs)) this.#bus.send(this.#id, { type: 'compare' });
  }

  #repair(theirs: readonly number[]): void {
    if (this.#isPulling || !this.isPresent) return;
    const buckets = this.#comparison.toRepair(this.#tables.digest.buckets, theirs);
    if (buckets.length === 0) return;
    this.#tables.repairing();
    this.#pull(buckets);
  }

  #catchUp(): void {
    this.#comparison.reset();
    this.#tables.dropReservations();
    this.#pull();
  }

  #pull(buckets?: number[]): void {
    this.#pullId++;
    this.#repairing = buckets;
    this.#requestPage();
  }

  #requestPage(): void {
    this.#requestedMs = this.#clock.monotonicMs();
    const sinceMs = this.#requestedMs - this.#syncedMs + OVERLAP_MS;
    const missedMs = sinceMs === Infinity ? null : sinceMs;
    const buckets = this.#repairing;
    this.#bus.send(this.#id, { type: 'pull', pull: this.#pullId, missedMs, buckets });
  }

  #receivePage({ pull, facts, isLast }: Page): void {
    if (pull !== this.#pullId || !this.#isPulling) return;
    for (const update of facts) this.#tables.apply(update);
    if (isLast) {
      this.#requestedMs = undefined;
      this.#hasBeenCopied = true;
    } else {
      this.#requestPage();
    }
  }

  #sendPage(request: PullRequest): void {
    const { pull } = request;
    if (this.#serving?.pull !== pull)
      this.#serving = { pull, updates: this.#tables.updates(request) };
    const facts: Update[] = [];
    let isLast = false;
    for (let searched = 0; searched < ENTRIES_SEARCHED_PER_PAGE; searched++) {
      const next = this.#serving.updates.next();
      if (next.done) isLast = true;
      else if (next.value) facts.push(next.value);
      if (isLast || facts.length === UPDATES_PER_MESSAGE) break;
    }
    if (isLast) this.#serving = undefined;
    // Updates from before this page must not arrive after it.
    this.#bus.flushPending();
    this.#bus.send(this.#id, { type: 'page', pull, facts, isLast });
  }
}
