// The types that the relay shares with the server and with services.
import type { EventEmitter } from 'node:events';
import type { Address } from '../net/address.js';
import type { Payer } from '../net/connection-limiter.js';
import type { ShareKey } from '../net/shares.js';
import type { SocketAccount } from '../net/memory/account.js';
import type { TransportName } from '../net/transport/route.js';
import type { Clock } from '../util/clock.js';
import type { Scheduled } from '../util/deadlines.js';
import type { Namespace, NodeId } from '../wire/ids.js';
import type { Pair, Terms } from '../wire/message-types.js';
import type { CircuitEnd, Refusal } from '../wire/reasons.js';
import type { RelaySettings } from './settings.js';

/** The peer at one end of a circuit. */
export interface Party {
  readonly address: Address;
  /** Its exact IP address, unless it is connected to another daemon. */
  readonly ip?: string | undefined;
  /** It is not known either for a peer of another daemon. */
  readonly transport?: TransportName | undefined;
}

/** One of a circuit's two sockets. The circuit owns it, and closes it. */
export interface Leg {
  readonly party: Party;
  readonly account: SocketAccount;
  /** Bytes that were read after the connection's last frame. They are the circuit's first data. */
  readonly early: Buffer;
  /** Overrides how long the peer may take to read what is left when the circuit ends. */
  readonly lingerMs?: number | undefined;
}

/** The connection that holds a reservation. */
export interface Holder {
  readonly address: Address;
  readonly remote: { readonly host: string };
  /** True while a frame is half read. Bridging now would spill the rest of it into the circuit. */
  readonly midRequest: boolean;
  /** True while the socket has output that the kernel has not taken. */
  readonly backlogged: boolean;
  send(packet: Buffer): void;
  /** Hands the socket over to a circuit. From now on it counts against `caller`'s connection limit. */
  bridge(caller: Payer): Leg;
  close(): void;
}

/** The connection that sent a RelayConnect. */
export interface Caller extends Payer {
  /** Returns false if the host's leg would put the caller's address over its connection limit. */
  claimHostSlot(host: Reservation | RemoteReservation): boolean;
  refuseCall(reason: Refusal): void;
  bridge(): Leg;
}

/** What decides the order of a host's waiting calls. */
export interface Contender {
  readonly arrivedMs: number;
  readonly share: ShareKey;
}

export interface Call extends Scheduled, Contender {
  readonly pair: Pair;
  readonly caller: Caller;
}

/** What is needed to choose between the reservations of one id. */
export interface ReservationInfo {
  readonly namespace: Namespace;
  readonly peer: NodeId;
  readonly address: Address;
  /** A serial number, unique within the daemon that granted it. A renewal keeps the number. */
  readonly ticket: number;
  /** The sort key: the grant's wall time, later than any known stamp, plus a random fraction. */
  readonly stampMs: number;
  /**
   * The `stampMs` of each reservation from the same address that this one supersedes. Keeping just the
   * newest would be wrong: it may be a used one whose release has not reached this daemon yet.
   */
  readonly replaces: readonly number[];
}

/** A reservation held by one of this daemon's connections. It keeps the terms that it was granted. */
export interface Reservation extends ReservationInfo, Terms, Scheduled {
  readonly holder: Holder;
  /** In hex, because a small Buffer would keep Node's whole pooled buffer alive with the reservation. */
  readonly proof: string;
  /** The holder was sent a PunchSync, on which a Java peer closes and reserves again. */
  punched: boolean;
}

export interface CircuitLimits extends Pick<Terms, 'maxBytes' | 'maxDurationMs'> {
  /** The host's leg goes to another daemon, which enforces the limits. */
  readonly isForwarded?: true;
}

/** The read-only view of a circuit that services get. */
export interface CircuitInfo {
  /** A serial number. */
  readonly id: number;
  readonly namespace: Namespace;
  readonly caller: Party;
  readonly host: Party;
  readonly startedMs: number;
  /** Both directions together. */
  readonly bytes: number;
}

export interface RemoteLeg {
  readonly leg: Leg;
  readonly limits: CircuitLimits;
}

/** A reservation held at another daemon. A `ReservationSource` adds these to the index. */
export interface RemoteReservation extends ReservationInfo {
  readonly holder?: undefined;
  /** Resolves to undefined if the reservation is gone or unreachable. It never rejects. */
  dial(call: Call): Promise<RemoteLeg | undefined>;
}

/** The extension point for reaching reservations that other daemons hold. */
export interface ReservationSource {
  /** How long a call to an unknown id waits, in case its reservation is about to be listed. */
  readonly lookupDelayMs: number;
  /** Returns true to hold a host's calls back. The source must then call `CallQueue.match` to retry. */
  defers(queue: readonly Call[], reservation: ReservationInfo): boolean;
  /** Asks every daemon, including this one, to call `Punches.deliver`. Returns false if it cannot. */
  broadcastPunch(pair: Pair, goSignalMs: number, frame?: Buffer): boolean;
}

export interface RelayEvents {
  reserved: [reservation: Reservation];
  /** With `isFree`, the holder's next RelayReserve costs no quota. */
  released: [reservation: Reservation, isFree: boolean];
  /** The call found no reservation, and waits. This can repeat for one call. */
  callQueued: [call: Call];
  /** The call was bridged, refused or abandoned. */
  callEnded: [call: Call, isBridged: boolean];
  /** A pair was given a new go-signal. */
  punchSignalled: [pair: Pair];
  circuitOpened: [pair: Pair];
  circuitEnded: [reason: CircuitEnd, durationMs: number, circuit: CircuitInfo];
  /** The operator has paused the relay, or resumed it. */
  pauseChanged: [];
}

/** What the parts of the relay share. */
export interface RelayContext extends Pick<EventEmitter<RelayEvents>, 'emit'> {
  readonly clock: Clock;
  readonly settings: RelaySettings;
  readonly source: ReservationSource | undefined;
}
