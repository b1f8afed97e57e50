import type { Clock } from '../base/clock.js';
import { ExpiringMap } from '../base/expiring-map.js';
import type { Pair } from '../wire/message-types.js';
import { withGoSignal } from '../wire/messages.js';
import type { Lines } from './lines.js';
import type { RelayPool, RelayReporter } from './ports.js';

const LEAD_MS = 500;
const REMEMBERED_MS = LEAD_MS + 2000;
export const MAX_PUNCH_PAIRS = 10_000;

/** The same for both directions. */
export const pairKey = ({ namespace, source, target }: Pair): string =>
  (source < target ? source + target : target + source) + namespace;

export interface PunchParts {
  readonly clock: Clock;
  readonly reporter: RelayReporter;
  readonly pool: RelayPool | undefined;
}

/** Gives both peers of a pair one instant at which to dial each other. */
export class Punches {
  readonly #parts: PunchParts;
  readonly #lines: Lines;
  readonly #goSignals: ExpiringMap<number>;

  constructor(parts: PunchParts, lines: Lines) {
    this.#parts = parts;
    this.#lines = lines;
    this.#goSignals = new ExpiringMap(parts.clock, () => MAX_PUNCH_PAIRS);
  }

  get pairs(): number {
    return this.#goSignals.size;
  }

  /** Passes a PunchSync frame on to its target, or drops it where a call would find nobody. */
  forward(pair: Pair, frame: Buffer): void {
    const { clock, pool } = this.#parts;
    const goSignalMs = this.#goSignals.get(pairKey(pair)) ?? clock.wallMs() + LEAD_MS;
    const [source, target] = [pair.source, pair.target].map((id) =>
      this.#lines.choose(pair.namespace, id),
    );
    const isHere = typeof target === 'object' && target.holder !== undefined;
    const spansMembers = !isHere || (typeof source === 'object' && !source.holder);
    // The pool hands every member its signals in one order, so all of them settle on the same one.
    if (spansMembers && pool?.punched(pair, goSignalMs, frame)) return;
    if (!isHere) return;
    pool?.punched(pair, goSignalMs);
    this.settle(pair, goSignalMs, frame);
  }

  /** The first signal proposed for a pair stands. `frame` is delivered if its target is held here. */
  settle(pair: Pair, proposedMs: number, frame?: Buffer): void {
    const key = pairKey(pair);
    const knownMs = this.#goSignals.get(key);
    const target = this.#lines.choose(pair.namespace, pair.target);
    if (typeof target !== 'object') return;
    if (knownMs === undefined) this.#goSignals.set(key, proposedMs, REMEMBERED_MS);
    if (!frame || !target.holder) return;
    if (knownMs === undefined) this.#parts.reporter.punchSignalled(pair);
    if (target.holder.backlogged) return;
    target.punched = true;
    target.holder.send(withGoSignal(frame, knownMs ?? proposedMs));
  }
}
