import { KIND } from './message-types.js';

export const NACK = {
  unsupportedKind: 1,
  unsupportedEpoch: 2,
  malformed: 3,
  identityMismatch: 6,
  badSignature: 7,
  notAuthorised: 9,
  unavailable: 11,
} as const;

/** Every reason for which a request or a connection is refused, with its Nack code. */
export const NACK_CODES = {
  malformed: NACK.malformed,
  'old-protocol': NACK.unsupportedEpoch,
  'server-kind': NACK.unsupportedKind,
  'unknown-kind': NACK.unsupportedKind,
  'too-large': NACK.malformed,
  quota: NACK.unavailable,
  'bad-signature': NACK.badSignature,
  'stale-record': NACK.notAuthorised,
  'identity-mismatch': NACK.identityMismatch,
  'namespace-full': NACK.unavailable,
  'namespace-limit': NACK.unavailable,
  'record-limit': NACK.unavailable,
  'already-reserved': NACK.notAuthorised,
  'no-reservation': NACK.unavailable,
  'queue-full': NACK.unavailable,
  'bad-proof': NACK.notAuthorised,
  draining: NACK.unavailable,
  'request-timeout': NACK.unavailable,
  'connection-limit': NACK.unavailable,
  'buffer-limit': NACK.unavailable,
  denied: NACK.notAuthorised,
  'budget-exhausted': NACK.unavailable,
};
export type Refusal = keyof typeof NACK_CODES;
export const REFUSALS = Object.keys(NACK_CODES) as Refusal[];

export const CIRCUIT_ENDS = [
  'remote-closed',
  'byte-limit',
  'duration-limit',
  'idle-timeout',
  'error',
  'drain-timeout',
  'budget-exhausted',
  'kicked',
] as const;
export type CircuitEnd = (typeof CIRCUIT_ENDS)[number];

export const REQUEST_TYPES = ['register', 'discover', 'reserve', 'connect', 'punch'] as const;
export type RequestType = (typeof REQUEST_TYPES)[number];

export const requestTypeOf = ({ kind }: { kind: number }): RequestType | undefined =>
  REQUEST_TYPES.find((type) => KIND[type] === kind);

export const NAT_PAIRS = ['easy_easy', 'easy_hard', 'hard_hard', 'unknown'] as const;
export type NatPair = (typeof NAT_PAIRS)[number];
