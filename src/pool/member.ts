import type { Clock } from '../base/clock.js';
import { FACTS_PER_LETTER, type Bus } from './bus.js';
import type { Fact, Letter } from './facts.js';

/** Four heartbeats. */
const ABSENT_MS = 4000;
/** After this a member that returns is treated as new, and sends everything. */
const FORGOTTEN_MS = 600_000;
const PAGE_WAIT_MS = 3000;
/** Covers the letters that were on their way when the last whole one arrived. */
const OVERLAP_MS = 5000;
const ENTRIES_SEARCHED_PER_PAGE = 5000;

/** This member's tables, as another member's letters affect them. */
export interface Counterpart {
  apply(fact: Fact): void;
  /** Its reservations are no longer known to be current. */
  distrust(): void;
  /** What it needs from here. */
  facts(missedMs: number): Iterable<Fact | undefined>;
}

/**
 * Another member. Its news is numbered, so any loss shows, whatever caused it; this member then
 * pulls what it has missed, a page at a time, so that nothing piles up in the store.
 */
export class Member {
  route = '';
  isPresent = false;
  readonly #id: string;
  readonly #clock: Clock;
  readonly #bus: Bus;
  readonly #counterpart: Counterpart;
  #number = 0;
  #heardMs: number;
  /** Up to when all that it told is known here. */
  #wholeUntilMs = -Infinity;
  #pulls = 0;
  /** Set while pulling. */
  #askedMs: number | undefined;
  #serving: { readonly pull: number; readonly facts: Iterator<Fact | undefined> } | undefined;

  constructor(id: string, clock: Clock, bus: Bus, counterpart: Counterpart) {
    this.#id = id;
    this.#clock = clock;
    this.#bus = bus;
    this.#counterpart = counterpart;
    this.#heardMs = clock.monotonicMs();
  }

  get isCatchingUp(): boolean {
    return this.#askedMs !== undefined;
  }

  get isForgotten(): boolean {
    return this.#clock.monotonicMs() - this.#heardMs > FORGOTTEN_MS;
  }

  hear(letter: Letter): void {
    switch (letter.type) {
      case 'news':
        this.#hearNews(letter);
        break;
      case 'leaving':
        this.markAbsent();
        break;
      case 'pull':
        this.#sendPage(letter);
        break;
      case 'page':
        if (letter.pull !== this.#pulls || !this.isCatchingUp) return;
        for (const fact of letter.facts) this.#counterpart.apply(fact);
        if (letter.isLast) this.#askedMs = undefined;
        else this.#askForPage();
    }
  }

  /** Call it every second or so. */
  review(): void {
    const nowMs = this.#clock.monotonicMs();
    if (nowMs - this.#heardMs > ABSENT_MS) this.markAbsent();
    else if (nowMs - (this.#askedMs ?? nowMs) > PAGE_WAIT_MS) this.#catchUp();
  }

  markAbsent(): void {
    this.isPresent = false;
    this.#askedMs = this.#serving = undefined;
    this.#counterpart.distrust();
  }

  #hearNews({ number, route, facts }: Letter & { type: 'news' }): void {
    if (number <= this.#number) return;
    const [wasPresent, isNext] = [this.isPresent, number === this.#number + 1];
    this.isPresent = true;
    this.route = route;
    this.#number = number;
    this.#heardMs = this.#clock.monotonicMs();
    // It may be new, and should not have to wait for a heartbeat to learn of this member.
    if (!wasPresent) this.#bus.flush();
    if (!wasPresent || !isNext) this.#catchUp();
    if (!this.isCatchingUp) this.#wholeUntilMs = this.#heardMs;
    for (const fact of facts) this.#counterpart.apply(fact);
  }

  #catchUp(): void {
    this.#pulls++;
    this.#counterpart.distrust();
    this.#askForPage();
  }

  #askForPage(): void {
    this.#askedMs = this.#clock.monotonicMs();
    const missedMs = this.#askedMs - this.#wholeUntilMs + OVERLAP_MS;
    const pull = { pull: this.#pulls, missedMs: missedMs === Infinity ? null : missedMs };
    this.#bus.send(this.#id, { from: this.#bus.self, type: 'pull', ...pull });
  }

  #sendPage({ pull, missedMs }: Letter & { type: 'pull' }): void {
    if (this.#serving?.pull !== pull) {
      this.#serving = {
        pull,
        facts: this.#counterpart.facts(missedMs ?? Infinity)[Symbol.iterator](),
      };
    }
    const facts: Fact[] = [];
    let isLast = false;
    for (
      let left = ENTRIES_SEARCHED_PER_PAGE;
      left > 0 && !isLast && facts.length < FACTS_PER_LETTER;
      left--
    ) {
      const next = this.#serving.facts.next();
      if (next.done) isLast = true;
      else if (next.value) facts.push(next.value);
    }
    if (isLast) this.#serving = undefined;
    // News from before this page must not arrive after it.
    this.#bus.flushFacts();
    this.#bus.send(this.#id, { from: this.#bus.self, type: 'page', pull, facts, isLast });
  }
}
