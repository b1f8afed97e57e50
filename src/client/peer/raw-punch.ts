// Hole punching for raw connections. The two peers swap addresses in PunchSyncs, and dial at the go-signal.
import type { Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import type { NodeId } from '../../wire/ids.js';
import type { Candidate } from '../../wire/records.js';
import { Allowance, CAN_SHARE_PORT, punch, type Mapping } from './punch.js';

export interface PunchSignal {
  readonly source: NodeId;
  readonly candidates: readonly Candidate[];
  /** When both peers should dial, in Unix milliseconds by the relay's clock. */
  readonly goSignalMs: number;
}

export interface HolePuncherOwner {
  observe(): Promise<Mapping>;
  send(target: NodeId, candidates: readonly Candidate[]): Promise<void>;
}

/** The candidate's priority tells an offer from an answer, so that an answer is never answered. */
const PRIORITY = { offer: 102, answer: 101 };
const ANSWER_MS = 1500;
/** The go-signal is at most this far ahead. Capping the wait makes a wrong local clock harmless. */
const LONGEST_LEAD_MS = 500;
/** Covers one retransmitted SYN. */
const OPEN_MS = 2000;

export class HolePuncher {
  readonly #owner: HolePuncherOwner;
  readonly #awaited = new Map<NodeId, (answer: PunchSignal) => void>();
  readonly #answers = new Allowance(30);

  constructor(owner: HolePuncherOwner) {
    this.#owner = owner;
  }

  /** Resolves to undefined where no direct path opens. */
  async offer(target: NodeId): Promise<Socket | undefined> {
    if (!CAN_SHARE_PORT || this.#awaited.has(target)) return undefined;
    const answer = new Promise<PunchSignal>((resolve) => this.#awaited.set(target, resolve));
    const inTime = () => Promise.race([answer, sleep(ANSWER_MS, undefined, { ref: false })]);
    return this.#attempt(target, PRIORITY.offer, inTime).finally(() =>
      this.#awaited.delete(target),
    );
  }

  /** Handles any signal. Resolves to a socket if the signal was an offer and the punch worked. */
  async receive(signal: PunchSignal, takesOffers: boolean): Promise<Socket | undefined> {
    const priority = signal.candidates[0]?.priority;
    if (priority === PRIORITY.answer) this.#awaited.get(signal.source)?.(signal);
    if (priority !== PRIORITY.offer || !takesOffers || !CAN_SHARE_PORT) return undefined;
    if (!this.#answers.take()) return undefined;
    return this.#attempt(signal.source, PRIORITY.answer, () => Promise.resolve(signal));
  }

  async #attempt(
    other: NodeId,
    priority: number,
    theirSignal: () => Promise<PunchSignal | undefined>,
  ): Promise<Socket | undefined> {
    const mapping = await this.#owner.observe();
    try {
      await this.#owner.send(other, [
        { kind: 'server-reflexive', address: mapping.observed, priority },
      ]);
      const signal = await theirSignal();
      return signal && (await openAtSignal(mapping, signal));
    } finally {
      mapping.connection.socket.destroy();
    }
  }
}

async function openAtSignal(mapping: Mapping, signal: PunchSignal): Promise<Socket | undefined> {
  const route = signal.candidates[0]?.address ?? '';
  await sleep(Math.max(0, Math.min(signal.goSignalMs - Date.now(), LONGEST_LEAD_MS)));
  return punch(mapping, route, OPEN_MS).catch(() => undefined);
}
