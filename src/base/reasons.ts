/** Every reason for which a request or a connection is refused. They appear in logs and Nacks. */
export const REFUSALS = [
  'malformed',
  'old-protocol',
  'server-kind',
  'unknown-kind',
  'too-large',
  'quota',
  'bad-signature',
  'stale-record',
  'identity-mismatch',
  'namespace-full',
  'namespace-limit',
  'record-limit',
  'already-reserved',
  'no-reservation',
  'queue-full',
  'bad-proof',
  'draining',
  'request-timeout',
  'denied',
  'connection-limit',
  'buffer-limit',
  'budget-exhausted',
] as const;
export type Refusal = (typeof REFUSALS)[number];

export const CIRCUIT_ENDS = [
  'remote-closed',
  'byte-limit',
  'duration-limit',
  'idle-timeout',
  'error',
  'drain-timeout',
  'budget-exhausted',
] as const;
export type CircuitEnd = (typeof CIRCUIT_ENDS)[number];

export const REQUEST_TYPES = ['register', 'discover', 'reserve', 'connect', 'punch'] as const;
export type RequestType = (typeof REQUEST_TYPES)[number];

export const NAT_PAIRS = ['easy_easy', 'easy_hard', 'hard_hard', 'unknown'] as const;
export type NatPair = (typeof NAT_PAIRS)[number];
