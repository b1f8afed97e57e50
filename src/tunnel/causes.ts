// Says in plain words why a tunnel cannot reach a relay or a host. It guesses at nothing.
import { RefusedError, StreamError } from '../client/index.js';
import { messageOf } from '../util/errors.js';

const FULL = 'the relay is full';
const NO_NAME = "the relay's name does not resolve";
const NO_ROUTE = 'there is no route to the relay';

const REFUSALS: Partial<Record<string, string>> = {
  'no-reservation': 'the host is not sharing there just now',
  denied:
    'the relay is private, and serves only some networks: share needs one of them in --network',
  draining: 'the relay is paused or restarting',
  'budget-exhausted': "the relay's traffic budget for this month is spent",
  quota: 'this address has asked the relay too often, and must wait a little',
  'stale-record': "this machine's clock and the relay's disagree: set the one that is wrong",
  'connection-limit': 'the relay takes no more connections from this address',
  'namespace-full': FULL,
  'namespace-limit': FULL,
  'record-limit': FULL,
  closed: 'the relay closed the connection without giving a reason',
};

const SYSTEM_ERRORS: Partial<Record<string, string>> = {
  ECONNREFUSED: 'nothing listens on that port',
  ENOTFOUND: NO_NAME,
  EAI_AGAIN: NO_NAME,
  EHOSTUNREACH: NO_ROUTE,
  ENETUNREACH: NO_ROUTE,
};

export const isShutOut = (error: unknown): boolean =>
  error instanceof StreamError && error.reason === 'denied';

export function causeOf(error: unknown): string {
  const { code = '', causes } = error as { code?: string; causes?: unknown };
  if (causes) return messageOf(error);
  if (isShutOut(error))
    return 'the host does not accept this invite: it has been removed, or its time is over';
  if (error instanceof RefusedError && Object.hasOwn(REFUSALS, error.reason))
    return REFUSALS[error.reason] ?? '';
  const cause = SYSTEM_ERRORS[code];
  return cause ? `${cause} (${messageOf(error)})` : messageOf(error);
}
