import { messageOf } from '../../util/errors.js';

/** The codes of the errors that this folder makes itself. */
type Code =
  | 'ETIMEDOUT'
  | 'ECONNRESET'
  /** The other end broke the rules of the WebSocket. */
  | 'EPROTO'
  | 'EPROXY'
  | 'ETLS'
  | 'ECERTIFICATE'
  /** The request for a WebSocket got an ordinary HTTP answer. The error has its `status`. */
  | 'EUPGRADE';

export const failure = (code: Code, text: string, cause?: unknown): Error =>
  Object.assign(new Error(cause === undefined ? text : `${text}: ${messageOf(cause)}`), { code });
