import { NACK, NACK_CODES, type Refusal } from '../wire/reasons.js';
import { EPOCH, answerTo, isRequest, type Header } from '../wire/frame.js';
import { KIND } from '../wire/message-types.js';
import { encodeMessage } from '../wire/messages.js';

export const NO_GRANT = {
  accepted: false,
  route: '',
  expiresAtMs: 0,
  maxBytes: 0,
  maxDurationMs: 0,
  proof: Buffer.alloc(0),
};

/** Returns the reply to a refused frame. Events get none: a Java peer takes any reply for success. */
export function refusalPacket(header: Header, reason: Refusal): Buffer | undefined {
  const { epoch, kind, correlation } = header;
  if (epoch === EPOCH && kind === KIND.reserve) {
    return answerTo(header, encodeMessage('reservation', { ...NO_GRANT, reason }));
  }
  if (!isRequest(header)) return undefined;
  const code = epoch === EPOCH ? NACK_CODES[reason] : NACK.unsupportedEpoch;
  return answerTo(header, encodeMessage('nack', { kind, code, correlation, detail: reason }));
}
