import type { Clock } from '../../util/clock.js';
import { UPDATES_PER_MESSAGE, type Bus } from './bus.js';
import type { Broadcast, Message, PullRequest, Update } from './messages.js';

/** A member that misses four heartbeats counts as absent. */
const ABSENT_MS = 4000;
/** A member that returns after this long is treated as new. */
const FORGOTTEN_MS = 600_000;
const PAGE_TIMEOUT_MS = 3000;
/** A pull reaches back this much further, to cover messages that were in flight. */
const OVERLAP_MS = 5000;
const ENTRIES_SEARCHED_PER_PAGE = 5000;

/** This daemon's tables, as one other member reads and changes them. */
export interface LocalTables {
  apply(update: Update): void;
  /** Drops that member's reservations, which may be out of date. */
  dropReservations(): void;
  updates(missedMs: number): Iterator<Update | undefined>;
}

/**
 * Follows one other member. Its broadcasts are numbered, so any loss shows, whatever caused it.
 * This daemon then pulls what it has missed, a page at a time, so that nothing piles up in the store.
 */
export class Member {
  route = '';
  isPresent = false;
  readonly #id: string;
  readonly #clock: Clock;
  readonly #bus: Bus;
  readonly #tables: LocalTables;
  #sequence = 0;
  #heardMs: number;
  /** Every update that the member sent before this time has been applied here. */
  #syncedMs = -Infinity;
  #pullId = 0;
  /** When the latest page was requested, while a pull is under way. */
  #requestedMs: number | undefined;
  #serving: { readonly pull: number; readonly updates: Iterator<Update | undefined> } | undefined;

  constructor(id: string, clock: Clock, bus: Bus, tables: LocalTables) {
    this.#id = id;
    this.#clock = clock;
    this.#bus = bus;
    this.#tables = tables;
    this.#heardMs = clock.monotonicMs();
  }

  get isCatchingUp(): boolean {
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
        this.markAbsent();
        break;
      case 'pull':
        this.#sendPage(message);
        break;
      case 'page':
        if (message.pull !== this.#pullId || !this.isCatchingUp) return;
        for (const update of message.facts) this.#tables.apply(update);
        if (message.isLast) this.#requestedMs = undefined;
        else this.#requestPage();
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

  #receiveBroadcast({ number, route, facts }: Broadcast): void {
    if (number <= this.#sequence) return;
    const wasPresent = this.isPresent;
    const isNext = number === this.#sequence + 1;
    this.isPresent = true;
    this.route = route;
    this.#sequence = number;
    this.#heardMs = this.#clock.monotonicMs();
    // A new member should not have to wait for a heartbeat to learn of this one.
    if (!wasPresent) this.#bus.flush();
    if (!wasPresent || !isNext) this.#catchUp();
    if (!this.isCatchingUp) this.#syncedMs = this.#heardMs;
    for (const update of facts) this.#tables.apply(update);
  }

  #catchUp(): void {
    this.#pullId++;
    this.#tables.dropReservations();
    this.#requestPage();
  }

  #requestPage(): void {
    this.#requestedMs = this.#clock.monotonicMs();
    const sinceMs = this.#requestedMs - this.#syncedMs + OVERLAP_MS;
    const missedMs = sinceMs === Infinity ? null : sinceMs;
    this.#bus.send(this.#id, { type: 'pull', pull: this.#pullId, missedMs });
  }

  #sendPage({ pull, missedMs }: PullRequest): void {
    if (this.#serving?.pull !== pull) {
      this.#serving = { pull, updates: this.#tables.updates(missedMs ?? Infinity) };
    }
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
