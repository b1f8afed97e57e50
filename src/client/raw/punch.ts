// Hole punching for raw connections. The two peers swap addresses in PunchSyncs, and dial at the go-signal.
import type { Duplex } from 'node:stream';
import { pause, within } from '../../util/clock.js';
import { TokenBucket } from '../../util/token-bucket.js';
import type { NodeId } from '../../wire/ids.js';
import type { PeerContext } from '../context.js';
import { CAN_SHARE_PORT, punch } from '../paths/punch.js';
import { sendPunch } from '../relay/calls.js';
import { observe } from '../relay/observe.js';
import type { PunchSignal } from '../relay/reservation.js';

/** The candidate's priority tells an offer from an answer, so that an answer is never answered. */
const PRIORITY = { offer: 102, answer: 101 };
const ANSWER_MS = 1500;
/** The go-signal is at most this far ahead. Capping the wait makes a wrong local clock harmless. */
const LONGEST_LEAD_MS = 500;
/** Covers one retransmitted SYN. */
const OPEN_MS = 2000;

export class HolePuncher {
  readonly #context: PeerContext;
  readonly #awaited = new Map<NodeId, (answer: PunchSignal) => void>();
  /** Each answer costs one request of the relay's quota. */
  readonly #answers = new TokenBucket({ burst: 15, perSecond: 0.125 });

  constructor(context: PeerContext) {
    this.#context = context;
  }

  /** Resolves to undefined where no direct path opens. */
  async offer(target: NodeId): Promise<Duplex | undefined> {
    if (!CAN_SHARE_PORT || this.#awaited.has(target)) return undefined;
    const answer = new Promise<PunchSignal>((resolve) => this.#awaited.set(target, resolve));
    const inTime = () => within(this.#context.clock, ANSWER_MS, answer);
    return this.#attempt(target, PRIORITY.offer, inTime).finally(() =>
      this.#awaited.delete(target),
    );
  }

  /** Handles any signal. Resolves to a socket if the signal was an offer and the punch worked. */
  async receive(signal: PunchSignal, takesOffers: boolean): Promise<Duplex | undefined> {
    const priority = signal.candidates[0]?.priority;
    if (priority === PRIORITY.answer) this.#awaited.get(signal.source)?.(signal);
    if (priority !== PRIORITY.offer || !takesOffers || !CAN_SHARE_PORT) return undefined;
    if (!this.#answers.tryTake(this.#context.clock.monotonicMs())) return undefined;
    return this.#attempt(signal.source, PRIORITY.answer, () => Promise.resolve(signal));
  }

  async #attempt(
    other: NodeId,
    priority: number,
    theirSignal: () => Promise<PunchSignal | undefined>,
  ): Promise<Duplex | undefined> {
    const context = this.#context;
    const { clock, relays } = context;
    if (!relays.home) throw new Error('a raw direct connection needs a listening peer');
    const mapping = await observe(context, relays.home);
    if (!mapping) return undefined;
    try {
      await sendPunch(context, other, [
        { kind: 'server-reflexive', address: mapping.observed, priority },
      ]);
      const signal = await theirSignal();
      if (!signal) return undefined;
      await pause(clock, Math.min(signal.goSignalMs - clock.wallMs(), LONGEST_LEAD_MS));
      const route = signal.candidates[0]?.address ?? '';
      return (
        await punch(context, mapping, { party: other, route }, OPEN_MS).catch(() => undefined)
      )?.stream;
    } finally {
      mapping.connection.close();
    }
  }
}
