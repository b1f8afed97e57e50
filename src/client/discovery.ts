import type { Namespace } from '../wire/ids.js';
import { decodePeerRecord, type PeerRecord, type Signed } from '../wire/records.js';
import { WireError, attempt } from '../wire/rules.js';
import { verifies } from '../wire/signature.js';
import { ProtocolError } from './errors.js';
import type { Link } from './link.js';

/** Every page of a namespace. The service has no authority, so each record is checked here. */
export async function discoverAll(
  link: Link,
  namespace: Namespace,
  warn: (error: Error) => void,
): Promise<PeerRecord[]> {
  const found = new Map<string, PeerRecord>();
  for (let cursor = 0; ;) {
    const page = await link.ask('discover', { namespace, cursor, limit: 0 }, 'peers');
    for (const signed of page.records) {
      const record = genuine(signed, namespace);
      if (record) found.set(record.id, record);
      else warn(new ProtocolError('a record that does not verify was left out'));
    }
    if (page.nextCursor === 0) return [...found.values()];
    if (page.nextCursor <= cursor || page.records.length === 0) {
      throw new ProtocolError('the pages do not advance');
    }
    cursor = page.nextCursor;
  }
}

function genuine(signed: Signed, namespace: Namespace): PeerRecord | undefined {
  const record = attempt(() => decodePeerRecord(signed.record));
  if (record instanceof WireError || record.namespace !== namespace) return undefined;
  return record.event !== 'unregister' && verifies(record.publicKey, signed) ? record : undefined;
}
