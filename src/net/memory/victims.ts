import { Shares, type ShareKey } from '../shares.js';
import { PROGRESS_MS, UNTRACKED_BYTES, type SocketAccount } from './account.js';

/** An address charged no more than this is spared, as long as anything else can be reset. */
const LIGHT_USE_BYTES = 256 * 1024;
/** More than the kernel queues for one circuit. */
const SEVERAL_CIRCUITS_BYTES = 16 * 1024 * 1024;
const SHORT_STALL_MS = 1500;

export interface Charge {
  readonly account: SocketAccount;
  readonly share: ShareKey;
  readonly bytes: number;
}

/** Charges an account's bytes to the peer that is not reading or, if a shaper holds them, to their sender. */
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
 * Yields charges in the order in which to reset their sockets: at each step, the largest charge of the
 * address charged the most. Stalled sockets come first, and the rest only with `withProgressing`.
 */
export function* inResetOrder(
  charges: readonly Charge[],
  withProgressing: boolean,
): Generator<Charge> {
  const left = new Set(charges.filter(({ bytes }) => bytes >= UNTRACKED_BYTES));
  for (let count = Infinity; left.size < count;) {
    count = left.size;
    for (const charge of byLargestShare(stalledAmong([...left]), LIGHT_USE_BYTES)) {
      left.delete(charge);
      yield charge;
    }
  }
  if (withProgressing) yield* byLargestShare([...left], 0);
}

/**
 * Returns the charges whose readers have stalled. A new or slow reader shows no progress at first, so
 * it gets a grace period. That depends on its address's total, compared with the largest: none from
 * half (and at least 16 MiB), 1.5 s from a sixteenth, and otherwise 10 s.
 */
function stalledAmong(charges: readonly Charge[]): Charge[] {
  const totals = new Shares(() => undefined, 0);
  for (const { share, bytes } of charges) totals.add(share, bytes);
  const largestBytes = totals.largest?.amount ?? 0;
  return charges.filter(({ account, share }) => {
    const heldBytes = totals.get(share)?.amount ?? 0;
    if (account.isProgressing) return false;
    if (heldBytes >= Math.max(SEVERAL_CIRCUITS_BYTES, largestBytes / 2)) return true;
    return account.stalledMs >= (heldBytes >= largestBytes / 16 ? SHORT_STALL_MS : PROGRESS_MS);
  });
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
