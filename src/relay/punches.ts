import { ExpiringMap } from '../util/expiring-map.js';
import type { Pair } from '../wire/message-types.js';
import { withGoSignal } from '../wire/messages.js';
import type { RelayContext } from './interfaces.js';
import type { ReservationIndex } from './reservation-index.js';

const LEAD_MS = 500;
const REMEMBERED_MS = LEAD_MS + 2000;
export const MAX_PUNCH_PAIRS = 10_000;

/** The key is the same whichever of the two peers is the source. */
export const pairKey = ({ namespace, source, target }: Pair): string =>
  (source < target ? source + target : target + source) + namespace;

/** Gives both peers of a pair one instant, the go-signal, at which to dial each other. */
export class Punches {
  readonly #context: RelayContext;
  readonly #index: ReservationIndex;
  readonly #goSignals: ExpiringMap<number>;

  constructor(context: RelayContext, index: ReservationIndex) {
    this.#context = context;
    this.#index = index;
    this.#goSignals = new ExpiringMap(context.clock, () => MAX_PUNCH_PAIRS);
  }

  get pairs(): number {
    return this.#goSignals.size;
  }

  /** Passes a PunchSync frame on to its target, or drops it if the target has no reservation. */
  forward(pair: Pair, frame: Buffer): void {
    const { clock, source } = this.#context;
    const goSignalMs = this.#goSignals.get(pairKey(pair)) ?? clock.wallMs() + LEAD_MS;
    const sender = this.#index.locate(pair.namespace, pair.source);
    const target = this.#index.locate(pair.namespace, pair.target);
    const isTargetLocal = typeof target === 'object' && target.holder !== undefined;
    const isSenderRemote = typeof sender === 'object' && !sender.holder;
    // Broadcasts reach every daemon in the same order, so all of them pick the same go-signal.
    const needsBroadcast = !isTargetLocal || isSenderRemote;
    if (needsBroadcast && source?.broadcastPunch(pair, goSignalMs, frame)) return;
    if (!isTargetLocal) return;
    // This daemon delivers the frame itself, so the other daemons need only the go-signal.
    source?.broadcastPunch(pair, goSignalMs);
    this.deliver(pair, goSignalMs, frame);
  }

  /** Stores the pair's go-signal unless it has one, and sends `frame` if its target is reserved here. */
  deliver(pair: Pair, proposedMs: number, frame?: Buffer): void {
    const key = pairKey(pair);
    const knownMs = this.#goSignals.get(key);
    const target = this.#index.locate(pair.namespace, pair.target);
    if (typeof target !== 'object') return;
    if (knownMs === undefined) this.#goSignals.set(key, proposedMs, REMEMBERED_MS);
    if (!frame || !target.holder) return;
    if (knownMs === undefined) this.#context.emit('punchSignalled', pair);
    if (target.holder.backlogged) return;
    target.punched = true;
    target.holder.send(withGoSignal(frame, knownMs ?? proposedMs));
  }
}
