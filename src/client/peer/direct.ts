// TCP hole punching: both peers dial each other at the go-signal, from ports that the relay has seen.
import { isIP, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import ipaddr from 'ipaddr.js';
import { parseEndpoint } from '../../net/endpoint.js';
import type { NodeId } from '../../wire/ids.js';
import type { Candidate } from '../../wire/records.js';
import { openSocket, type RelayConnection } from './relay-connection.js';

export interface PunchSignal {
  readonly source: NodeId;
  readonly candidates: readonly Candidate[];
  /** When both peers should dial, in Unix milliseconds by the relay's clock. */
  readonly goSignalMs: number;
}

/** A connection to the relay, and its address as the relay saw it. It keeps the NAT mapping open. */
export interface Mapping {
  readonly connection: RelayConnection;
  readonly observed: string;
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
const REFUSED_RETRY_MS = 50;
/** Each answer costs a registration, and strangers must not spend this peer's quota. */
const MAX_ANSWERS = 30;
const ANSWER_WINDOW_MS = 120_000;

/** A punch dials from the port of an open connection, which Node cannot do on Windows. */
const CAN_SHARE_PORT = process.platform !== 'win32';

export class HolePuncher {
  readonly #owner: HolePuncherOwner;
  readonly #awaited = new Map<NodeId, (answer: PunchSignal) => void>();
  #answeredMs: number[] = [];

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
    const nowMs = performance.now();
    this.#answeredMs = this.#answeredMs.filter((atMs) => atMs > nowMs - ANSWER_WINDOW_MS);
    if (this.#answeredMs.length >= MAX_ANSWERS) return undefined;
    this.#answeredMs.push(nowMs);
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
  const { localAddress, localPort } = mapping.connection.socket;
  const route = signal.candidates[0]?.address ?? '';
  // A signal is unsigned, so it must not steer this peer into networks that the relay is not on.
  const range = rangeOf(route);
  if (!range || (range !== 'unicast' && range !== rangeOf(mapping.observed))) return undefined;

  await sleep(Math.max(0, Math.min(signal.goSignalMs - Date.now(), LONGEST_LEAD_MS)));
  const endMs = performance.now() + OPEN_MS;
  for (let timeoutMs = OPEN_MS; timeoutMs > 0; timeoutMs = endMs - performance.now()) {
    try {
      return await openSocket(route, { timeoutMs, localAddress, localPort });
    } catch {
      // Some NATs answer a SYN that comes too early with a reset.
      await sleep(REFUSED_RETRY_MS);
    }
  }
  return undefined;
}

function rangeOf(route: string): string | undefined {
  const host = parseEndpoint(route)?.host ?? '';
  return isIP(host) && ipaddr.isValid(host) ? ipaddr.process(host).range() : undefined;
}
