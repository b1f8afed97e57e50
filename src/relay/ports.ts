// What the relay needs from the rest of the daemon.
import type { Socket } from 'node:net';
import type { Address } from '../base/address.js';
import type { CircuitEnd, Refusal } from '../base/reasons.js';
import type { Namespace, NodeId } from '../wire/ids.js';
import type { Pair, Terms } from '../wire/message-types.js';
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
  /** How long it gets to read what is left at the end, where that is not the usual. */
  readonly lingerMs?: number | undefined;
}

/** The connection that holds a reservation. */
export interface Holder {
  readonly address: Address;
  readonly remote: { readonly host: string };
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

/** A reservation, as far as choosing one for a call goes. */
export interface Offer {
  readonly namespace: Namespace;
  readonly peer: NodeId;
  readonly address: Address;
  /** Unique within the daemon that granted it. A renewal keeps it. */
  readonly ticket: number;
  /** Wall time, raised to follow every offer that its daemon knew of for this id, and made unique. */
  readonly stampMs: number;
  /**
   * The stamps of the offers that it supersedes: those from its address that its daemon knew of.
   * Comparing clocks instead would let a spent offer, whose end is still on its way, oust a live one.
   */
  readonly replaces: readonly number[];
}

export interface Ceilings extends Pick<Terms, 'maxBytes' | 'maxDurationMs'> {
  /** The host's leg goes to another member, which does the metering. */
  readonly isForwarded?: true;
}

export interface WaitingCall extends Pick<Pair, 'namespace' | 'target'> {
  /** Unique in the pool. */
  readonly name: string;
}

export interface FarEnd {
  readonly leg: Leg;
  readonly ceilings: Ceilings;
}

/** A reservation held by another member of a pool. */
export interface RemoteOffer extends Offer {
  readonly holder?: undefined;
  /** Undefined where it is gone, or its member cannot be reached. Never rejects. */
  dial(pair: Pair): Promise<FarEnd | undefined>;
}

export interface RelayPool {
  readonly hasOthers: boolean;
  offered(offer: Offer): void;
  withdrawn(offer: Offer, free: boolean): void;
  waiting(call: WaitingCall, isWaiting: boolean): void;
  /** Hands a go-signal to `Punches.settle` at every member. False where that cannot be done now. */
  punched(pair: Pair, goSignalMs: number, frame?: Buffer): boolean;
}
