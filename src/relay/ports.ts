// What the relay needs from the rest of the daemon.
import type { Socket } from 'node:net';
import type { Address } from '../base/address.js';
import type { CircuitEnd, Refusal } from '../base/reasons.js';
import type { Namespace, NodeId } from '../wire/ids.js';
import type { Pair } from '../wire/message-types.js';
import type { Rates } from './shaper.js';

/** Read at each use. A reservation keeps the terms that it was granted. */
export interface RelayLimits extends Rates {
  readonly reservation_ttl_seconds: number;
  readonly reservation_max_bytes: number;
  readonly reservation_max_duration_seconds: number;
  readonly circuit_idle_timeout_seconds: number;
}

/** A socket given up by its connection. From here on the circuit owns it, and closes it. */
export interface Leg {
  readonly socket: Socket;
  /** Bytes that were read behind the last frame. */
  readonly early: Buffer;
}

/** The connection that holds a reservation. */
export interface Holder {
  readonly address: Address;
  /** Bridged now, it would spill the rest of a request into the circuit. */
  readonly midRequest: boolean;
  /** It has not read all that it was sent. */
  readonly backlogged: boolean;
  send(packet: Buffer): void;
  bridge(): Leg;
  close(): void;
}

/** The connection that sent a RelayConnect. */
export interface Caller {
  readonly address: Address;
  refuseCall(reason: Refusal): void;
  bridge(): Leg;
}

export interface RelayReporter {
  refused(reason: Refusal, ip: string): void;
  /** A pair was given a new go-signal. */
  punchSignalled(pair: Pair): void;
  circuitOpened(pair: Pair): void;
  circuitEnded(reason: CircuitEnd, durationMs: number): void;
}

export type RegisteredFrom = (namespace: Namespace, id: NodeId) => Address | undefined;
