import type { Host } from '../service.js';
import { banUpdate, infoOf, toBase64, type PullRequest, type Update } from './messages.js';

/**
 * Yields what another member has asked for, and undefined for each entry that it does not need.
 * Reservations come first, so that calls work again before a large directory has been copied.
 */
export function* pulledUpdates(
  host: Host,
  { missedMs, buckets }: PullRequest,
): Generator<Update | undefined> {
  const { relay, directory } = host;
  if (!buckets) {
    for (const reservation of relay.reservations.all()) {
      const listed = relay.index.list(reservation.namespace, reservation.peer);
      yield listed.includes(reservation) ? { type: 'offered', ...infoOf(reservation) } : undefined;
    }
    // All bans are sent, however old: this member may have made them while it was alone.
    for (const state of host.sharedBans()?.states() ?? []) yield banUpdate(state);
  }
  const updates = buckets
    ? directory.replica.updatesIn(new Set(buckets))
    : directory.replica.updates(missedMs ?? Infinity);
  for (const update of updates) yield update && toBase64(update);
}
