import { Shares, type ShareKey } from './shares.js';
import { UNTRACKED_BYTES, type SocketAccount } from './socket-account.js';

/** An address charged no more than this is spared, as long as anything else can be reset. */
const LIGHT_USE_BYTES = 256 * 1024;

export interface Charge {
  readonly account: SocketAccount;
  readonly share: ShareKey;
  readonly bytes: number;
}

/** Lists who pays for an account's bytes: the peer that is not reading, or a sender behind a shaper. */
export function chargesOf(account: SocketAccount, withQueues: boolean): Charge[] {
  const { share, source, sourcePays } = account;
  const upstream = account.heapBytes + (withQueues ? account.receiveBytes : 0);
  const unread = withQueues ? account.sendBytes : 0;
  if (!sourcePays) return [{ account, share, bytes: upstream + unread }];
  return [
    { account, share, bytes: unread },
    { account, share: source.share, bytes: upstream },
  ];
}

/**
 * Yields charges in the order in which their sockets are to be reset: always the fullest of the
 * address that is charged the most. Circuits whose readers make progress come after all others.
 */
export function* inResetOrder(
  charges: readonly Charge[],
  withProgressing: boolean,
): Generator<Charge> {
  const left = new Set(charges.filter(({ bytes }) => bytes >= UNTRACKED_BYTES));
  const stalled = [...left].filter(({ account }) => !account.isProgressing);
  for (const charge of byLargestShare(stalled, LIGHT_USE_BYTES)) {
    left.delete(charge);
    yield charge;
  }
  if (withProgressing) yield* byLargestShare([...left], 0);
}

function* byLargestShare(charges: readonly Charge[], lightUseBytes: number): Generator<Charge> {
  const shares = new Shares<Charge[]>(() => [], lightUseBytes);
  for (const charge of charges.toSorted((a, b) => a.bytes - b.bytes)) {
    shares.add(charge.share, charge.bytes).items.push(charge);
  }
  for (let fullest = shares.largest?.items.pop(); fullest; fullest = shares.largest?.items.pop()) {
    shares.add(fullest.share, -fullest.bytes);
    yield fullest;
  }
}
