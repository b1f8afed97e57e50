import type { Ban } from '../../admin/protocol.js';
import { RangeSet } from '../../net/ranges.js';
import { every, type Timer } from '../../util/clock.js';
import { PeriodicSave } from '../../util/periodic-save.js';
import { Turns } from '../../util/turns.js';
import type { BanState, Core, SharedBans } from '../service.js';
import { banOf, saveBans } from './ban-file.js';
import { removeBanned } from './removal.js';

const EXPIRY_CHECK_MS = 1000;
export const MAX_BANS = 10_000;
/** Members that could not hear each other may each have banned up to the limit. */
const MAX_MERGED_BANS = 2 * MAX_BANS;
export const MAX_LIFTED = 10_000;

/** The later change wins, and of two at the same time, the longer ban. */
const supersedes = (state: BanState, held: BanState): boolean =>
  state.changedMs === held.changedMs
    ? state.untilMs > held.untilMs
    : state.changedMs > held.changedMs;

/** Keeps the server's banned ranges and their file, and merges other members'. Ranges must be canonical. */
export class Bans implements SharedBans {
  readonly #core: Core;
  readonly #inForce = new Map<string, BanState>();
  /** Bans that have ended here, but that a member which missed the change may still hold. */
  readonly #lifted = new Map<string, BanState>();
  readonly #saver: PeriodicSave;
  readonly #expiryChecks: Timer;
  readonly #removals = new Turns();
  /** The ranges that other members have banned, and whose peers are yet to be removed here. */
  #toRemove: RangeSet | undefined;
  #announce: ((state: BanState) => void) | undefined;
  /** The latest change that was forgotten for lack of room. */
  #forgottenMs = -Infinity;
  #changes = 0;
  #savedChanges: number;

  constructor(core: Core, path: string, saved: readonly BanState[]) {
    this.#core = core;
    for (const state of saved) this.#store(state);
    this.#savedChanges = this.size + this.#lifted.size === saved.length ? this.#changes : 0;
    this.#saver = new PeriodicSave(core.clock, core.problems, {
      path,
      content: 'the bans',
      isDirty: () => this.#changes > this.#savedChanges,
      write: async () => {
        const changes = this.#changes;
        await saveBans(path, [...this.#inForce.values()], [...this.#lifted.values()]);
        this.#savedChanges = changes;
      },
    });
    this.#expiryChecks = every(core.clock, EXPIRY_CHECK_MS, () => this.#expire());
  }

  get size(): number {
    return this.#inForce.size;
  }

  has(range: string): boolean {
    return this.#inForce.has(range);
  }

  all(): Ban[] {
    return [...this.#inForce.values()].map(({ range, untilMs }) => banOf(range, untilMs));
  }

  set(range: string, untilMs: number): void {
    const held = this.#find(range);
    // The change must beat the one that it replaces, even if that was made by a clock that is ahead.
    const changedMs = Math.max(Math.floor(this.#core.clock.wallMs()), (held?.changedMs ?? 0) + 1);
    const keepUntilMs = Math.max(held?.keepUntilMs ?? 0, this.#announce ? untilMs : 0);
    const state = { range, untilMs, changedMs, keepUntilMs };
    this.#store(state);
    this.#announce?.(state);
  }

  delete(range: string): void {
    this.set(range, 0);
  }

  share(announce: (state: BanState) => void): void {
    this.#announce = announce;
    for (const state of this.#inForce.values())
      if (state.keepUntilMs < state.untilMs) this.#store({ ...state, keepUntilMs: state.untilMs });
  }

  /** A range can move between the tables while the caller pauses, so this is a copy. */
  states(): BanState[] {
    return [...this.#lifted.values(), ...this.#inForce.values()];
  }

  merge(theirs: BanState): void {
    const { range } = theirs;
    const held = this.#find(range);
    const latest = !held || supersedes(theirs, held) ? theirs : held;
    const keepUntilMs = Math.max(theirs.keepUntilMs, held?.keepUntilMs ?? 0);
    const isNews = held
      ? latest !== held || keepUntilMs > held.keepUntilMs
      : this.#isWanted(theirs);
    if (!isNews) return;
    const state = { ...latest, keepUntilMs };
    const wasBanned = this.has(range);
    this.#store(state);
    // The member that made the change may stop before all have heard of it, so each one passes it on.
    this.#announce?.(state);
    if (this.has(range) && !wasBanned) this.#removeSoon(range);
    else if (wasBanned && !this.has(range))
      this.#core.log.info('a ban is lifted by another member');
  }

  /** Writes the file now. Resolves to an error message if that fails. */
  save(): Promise<string | undefined> {
    return this.#saver.flush();
  }

  stop(): Promise<void> {
    this.#expiryChecks.cancel();
    return this.#saver.stop();
  }

  #find(range: string): BanState | undefined {
    return this.#inForce.get(range) ?? this.#lifted.get(range);
  }

  /** What would not be kept must be refused, or members would pass it back and forth for ever. */
  #isWanted({ untilMs, keepUntilMs, changedMs }: BanState): boolean {
    const wallMs = this.#core.clock.wallMs();
    if (untilMs > wallMs) return this.size < MAX_MERGED_BANS;
    return keepUntilMs > wallMs && changedMs > this.#forgottenMs;
  }

  #store(state: BanState): void {
    const { range, untilMs, keepUntilMs } = state;
    const { banned } = this.#core.server.access;
    const wallMs = this.#core.clock.wallMs();
    this.#changes++;
    this.#lifted.delete(range);
    if (untilMs > wallMs) {
      this.#inForce.set(range, state);
      banned.add(range);
      return;
    }
    if (this.#inForce.delete(range)) banned.delete(range);
    if (keepUntilMs > wallMs) this.#lifted.set(range, state);
  }

  /** Bans that arrive together share one pass over the connections and the records. */
  #removeSoon(range: string): void {
    if (this.#toRemove) {
      this.#toRemove.add(range);
      return;
    }
    const ranges = (this.#toRemove = new RangeSet([range]));
    this.#removals
      .run(async () => {
        this.#toRemove = undefined;
        this.#core.log.info(await removeBanned(this.#core, ranges), 'banned by another member');
      })
      .catch((error: unknown) => this.#core.activity.failed('ban', error));
  }

  #expire(): void {
    const wallMs = this.#core.clock.wallMs();
    for (const state of this.#inForce.values()) if (state.untilMs <= wallMs) this.#store(state);
    for (const state of this.#lifted.values()) if (state.keepUntilMs <= wallMs) this.#store(state);
    if (this.#lifted.size <= MAX_LIFTED) return;
    const oldestFirst = [...this.#lifted.values()].sort((a, b) => a.changedMs - b.changedMs);
    for (const state of oldestFirst.slice(0, -MAX_LIFTED)) {
      this.#forgottenMs = Math.max(this.#forgottenMs, state.changedMs);
      this.#store({ ...state, keepUntilMs: 0 });
    }
  }
}
