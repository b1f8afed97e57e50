import type { Refusal } from '../base/reasons.js';
import { EPOCH, answerTo, isRequest, type Header } from '../wire/frame.js';
import { KIND } from '../wire/message-types.js';
import { encodeMessage } from '../wire/messages.js';

const CODE = {
  unsupportedKind: 1,
  unsupportedEpoch: 2,
  malformed: 3,
  identityMismatch: 6,
  badSignature: 7,
  notAuthorised: 9,
  unavailable: 11,
} as const;

const CODES: Record<Refusal, number> = {
  malformed: CODE.malformed,
  'old-protocol': CODE.unsupportedEpoch,
  'server-kind': CODE.unsupportedKind,
  'unknown-kind': CODE.unsupportedKind,
  'too-large': CODE.malformed,
  quota: CODE.unavailable,
  'bad-signature': CODE.badSignature,
  'stale-record': CODE.notAuthorised,
  'identity-mismatch': CODE.identityMismatch,
  'namespace-full': CODE.unavailable,
  'namespace-limit': CODE.unavailable,
  'record-limit': CODE.unavailable,
  'already-reserved': CODE.notAuthorised,
  'no-reservation': CODE.unavailable,
  'queue-full': CODE.unavailable,
  'bad-proof': CODE.notAuthorised,
  draining: CODE.unavailable,
  'request-timeout': CODE.unavailable,
  'connection-limit': CODE.unavailable,
  'buffer-limit': CODE.unavailable,
  denied: CODE.notAuthorised,
  'budget-exhausted': CODE.unavailable,
};

export const NO_GRANT = {
  accepted: false,
  route: '',
  expiresAtMs: 0,
  maxBytes: 0,
  maxDurationMs: 0,
  proof: Buffer.alloc(0),
};

/** What a refused frame is told. Mostly nothing: a Java peer takes any reply for success. */
export function refusalPacket(header: Header, reason: Refusal): Buffer | undefined {
  const { epoch, kind, correlation } = header;
  if (epoch === EPOCH && kind === KIND.reserve) {
    return answerTo(header, encodeMessage('reservation', { ...NO_GRANT, reason }));
  }
  if (!isRequest(header)) return undefined;
  const code = epoch === EPOCH ? CODES[reason] : CODE.unsupportedEpoch;
  return answerTo(header, encodeMessage('nack', { kind, code, correlation, detail: reason }));
}
