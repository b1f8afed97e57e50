// TCP hole punching: both peers dial each other at once, from ports that a relay has seen.
import type { Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { rangeOf } from './addresses.js';
import { openSocket, type RelayConnection } from './relay-connection.js';

/** A punch dials from the port of an open connection, which Node cannot do on Windows. */
export const CAN_SHARE_PORT = process.platform !== 'win32';
const REFUSED_RETRY_MS = 50;
const QUOTA_WINDOW_MS = 120_000;

/** A connection to the relay, and its address as the relay saw it. It keeps the NAT mapping open. */
export interface Mapping {
  readonly connection: RelayConnection;
  readonly observed: string;
}

/** Dials `route` from the mapping's port, until it opens or `limitMs` has passed. */
export async function punch(
  mapping: Mapping,
  route: string,
  limitMs: number,
  signal?: AbortSignal,
): Promise<Socket> {
  const { localAddress, localPort } = mapping.connection.socket;
  // The other end must not steer this peer into networks that the relay is not on.
  const range = rangeOf(route);
  if (!range || (range !== 'unicast' && range !== rangeOf(mapping.observed)))
    throw new Error('the address is not public');
  const endMs = performance.now() + limitMs;
  for (let timeoutMs = limitMs; timeoutMs > 0; timeoutMs = endMs - performance.now()) {
    try {
      return await openSocket(route, { timeoutMs, localAddress, localPort, signal });
    } catch {
      // Some NATs answer a SYN that comes too early with a reset.
      await sleep(REFUSED_RETRY_MS, undefined, { signal });
    }
  }
  throw new Error('the punch did not open');
}

/** Limits what others can make a peer do in two minutes. Each punch costs it one request of its quota. */
export class Allowance {
  readonly #limit: number;
  #takenMs: number[] = [];

  constructor(limit: number) {
    this.#limit = limit;
  }

  take(): boolean {
    const nowMs = performance.now();
    this.#takenMs = this.#takenMs.filter((atMs) => atMs > nowMs - QUOTA_WINDOW_MS);
    return this.#takenMs.length < this.#limit && this.#takenMs.push(nowMs) > 0;
  }
}
