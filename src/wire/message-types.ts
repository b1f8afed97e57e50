import type { Namespace, NodeId } from './ids.js';
import type { Candidate, Signed } from './records.js';

export const KIND = {
  register: 35,
  discover: 36,
  peers: 37,
  reserve: 38,
  reservation: 39,
  connect: 40,
  incoming: 41,
  punch: 42,
  observed: 43,
  announce: 67,
  announceAck: 68,
  drainNotice: 72,
  nack: 73,
} as const;

export type MessageType = keyof typeof KIND;

export interface Pair {
  readonly namespace: Namespace;
  readonly source: NodeId;
  readonly target: NodeId;
}

/** The limits of a reservation, which its proof covers. */
export interface Terms {
  readonly expiresAtMs: number;
  readonly maxBytes: number;
  readonly maxDurationMs: number;
}

export interface Score {
  readonly availability: number;
  readonly rttP50Ms: number;
  readonly rttP95Ms: number;
  readonly capacity: number;
  readonly freshness: number;
  readonly reporters: number;
  readonly composite: number;
}

/** A service as a tracker lists it. */
export interface Entry extends Signed {
  readonly score: Score;
}

export interface Bodies {
  register: Signed;
  discover: { namespace: Namespace; cursor: number; limit: number };
  peers: { nextCursor: number; records: readonly Signed[] };
  reserve: { namespace: Namespace; peer: NodeId };
  reservation: Terms & { accepted: boolean; route: string; proof: Buffer; reason: string };
  connect: Pair;
  incoming: Pair & { proof: Buffer };
  punch: Pair & { candidates: readonly Candidate[]; goSignalMs: number };
  observed: { peer: NodeId; route: string };
  announce: Signed;
  announceAck: {
    accepted: boolean;
    nextAnnounceAfterSeconds: number;
    reason: string;
    entries: readonly Entry[];
  };
  drainNotice: Signed & { entries: readonly Entry[]; reason: string };
  nack: { kind: number; code: number; correlation: bigint; detail: string };
}

export type Message = { [T in MessageType]: { type: T; body: Bodies[T] } }[MessageType];
