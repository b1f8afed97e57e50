import type { Kicked } from '../../admin/protocol.js';
import type { RangeSet } from '../../net/ranges.js';
import type { Party } from '../../relay/interfaces.js';
import type { Core } from '../service.js';

/** A peer at another member of a pool has no `ip`, only its address. */
export const isIn = (ranges: RangeSet, { ip, address }: Party): boolean =>
  ip ? ranges.includes(ip) : ranges.overlaps(address);

/** Kicks newly banned ranges and drops their records. That takes a while, so it heeds a ban's lifting. */
export async function removeBanned(
  { server, directory }: Core,
  ranges: RangeSet,
): Promise<Kicked & { records: number }> {
  const matches = (party: Party) => isIn(ranges, party) && isIn(server.access.banned, party);
  const kicked = await server.kick(matches);
  return { ...kicked, records: await directory.dropRecords((address) => matches({ address })) };
}
