import type { Namespace } from '../../wire/ids.js';
import { mayHaveKey } from '../../wire/key-id.js';
import { decodePeerRecord, type PeerRecord, type Signed } from '../../wire/records.js';
import { WireError, tryDecode } from '../../wire/rules.js';
import { verifies } from '../../wire/signature.js';
import { ProtocolError } from '../errors.js';
import type { Network, RelayConnection } from './connection.js';

/** How far this clock may be ahead of a peer's before its record looks expired. */
const SKEW_MS = 300_000;

/** Reads every page of a namespace. The service is not trusted, so each record is checked here. */
export async function discoverAll(
  connection: RelayConnection,
  network: Network,
): Promise<PeerRecord[]> {
  const { namespace, clock, warn } = network;
  const found = new Map<string, PeerRecord>();
  for (let cursor = 0; ;) {
    const page = await connection.ask('discover', { namespace, cursor, limit: 0 }, 'peers');
    for (const signed of page.records) {
      const record = genuine(signed, namespace, clock.wallMs());
      if (record) found.set(record.id, record);
      else warn(new ProtocolError('a record that is not genuine and current was left out'));
    }
    if (page.nextCursor === 0) return [...found.values()];
    if (page.nextCursor <= cursor || page.records.length === 0) {
      throw new ProtocolError('the pages do not advance');
    }
    cursor = page.nextCursor;
  }
}

function genuine(signed: Signed, namespace: Namespace, wallMs: number): PeerRecord | undefined {
  const record = tryDecode(() => decodePeerRecord(signed.record));
  if (record instanceof WireError || record.namespace !== namespace) return undefined;
  if (record.event === 'unregister' || record.expiresAtMs < wallMs - SKEW_MS) return undefined;
  return mayHaveKey(record.id, record.publicKey) && verifies(record.publicKey, signed)
    ? record
    : undefined;
}
