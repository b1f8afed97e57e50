// Takes a shard into the buffer. A refused upload changes nothing.
import type { IncomingMessage } from 'node:http';
import { blake3 } from '@noble/hashes/blake3.js';
import { z } from 'zod';
import type { Context } from '../context.js';
import { requireLogin } from '../http/auth.js';
import { chunksOf, type Routes } from '../http/route.js';
import { HttpError, parseRequest } from '../protocol/errors.js';
import { count, hex32, id, positive } from '../protocol/fields.js';
import { maxShardBytes } from '../settings.js';
import type { Catalog } from '../store/catalogs.js';
import type { Slot } from '../store/locations.js';

const decimal = z.string().regex(/^\d+$/, 'must be a whole number').transform(Number);

const uploadHeaders = z
  .object({
    'x-nodus-file-id': id,
    'x-nodus-target-node': id,
    'x-nodus-version-number': decimal.pipe(positive),
    'x-nodus-shard-index': decimal.pipe(count),
    // A node refuses an empty shard, which would then wait for ever.
    'x-nodus-size': decimal.pipe(positive),
    'x-nodus-hash': hex32,
  })
  .transform((headers) => ({
    file_id: headers['x-nodus-file-id'],
    node_id: headers['x-nodus-target-node'],
    version_number: headers['x-nodus-version-number'],
    shard_index: headers['x-nodus-shard-index'],
    size_bytes: headers['x-nodus-size'],
    hash: headers['x-nodus-hash'],
  }));
type Upload = z.infer<typeof uploadHeaders>;

const wrongSize = (): HttpError => new HttpError(400, 'X-Nodus-Size is not the length of the body');

/** Checks the node, version and quota, and returns the slot. `pendingBytes` is for other uploads in progress. */
function admit(
  { peers, settings }: Context,
  catalog: Catalog,
  upload: Upload,
  pendingBytes: number,
): Slot {
  const item = catalog.items.withVersion(upload.file_id, upload.version_number);
  if (!peers.findActive(catalog.accountId, 'node', upload.node_id))
    throw new HttpError(404, 'there is no such node');
  if (item === undefined) throw new HttpError(404, 'there is no such file version');
  const slot = { ...upload, item };
  const replaced = catalog.locations.find(slot);
  const freedBytes = replaced?.buffer_id ? (replaced.size_bytes ?? 0) : 0;
  // With open registration, the event log counts against the quota too.
  const eventBytes = settings.registration === 'open' ? catalog.log.bytes : 0;
  const heldBytes = catalog.locations.bufferedBytes - freedBytes + pendingBytes + eventBytes;
  if (heldBytes + upload.size_bytes > settings.buffer_quota_bytes)
    throw new HttpError(507, "the account's buffer is full");
  return slot;
}

async function* verified(request: IncomingMessage, upload: Upload): AsyncGenerator<Buffer> {
  const hash = blake3.create();
  let bytes = 0;
  for await (const chunk of chunksOf(request)) {
    if ((bytes += chunk.length) > upload.size_bytes) throw wrongSize();
    yield chunk;
    hash.update(chunk);
  }
  if (bytes !== upload.size_bytes) throw wrongSize();
  if (Buffer.from(hash.digest()).toString('hex') !== upload.hash)
    throw new HttpError(400, 'X-Nodus-Hash is not the hash of the body');
}

async function store(
  context: Context,
  request: IncomingMessage,
  accountId: string,
  upload: Upload,
): Promise<string> {
  const { files, catalogs, offers, clock, activity, db } = context;
  const buffer_id = await files.write(verified(request, upload), upload.size_bytes);
  if (!buffer_id) {
    activity.warn('an upload is refused', 'the disk is nearly full');
    throw new HttpError(507, "the relay's disk is full");
  }
  await catalogs
    .write(accountId, (catalog) => {
      // Check the login, target and quota again, since they may have changed while the body arrived.
      const from_device = requireLogin(context, request).device_id;
      const slot = admit(context, catalog, upload, 0);
      const replaced = catalog.locations.find(slot);
      catalog.locations.buffer({ ...upload, ...slot, buffer_id, from_device }, clock.wallMs());
      const node = { id: upload.node_id, account_id: accountId, kind: 'node' } as const;
      db.afterCommit(() => offers.offerNew(node, replaced?.buffer_id));
    })
    .catch(async (error: unknown) => {
      await files.remove([buffer_id]);
      throw error;
    });
  activity.count('shard_bytes', 'in', upload.size_bytes);
  return buffer_id;
}

export const UPLOAD_ROUTES: Routes = {
  'POST /buffer/upload': async ({ context, request }) => {
    const { settings, catalogs, uploadingBytes } = context;
    const { account_id: accountId } = requireLogin(context, request);
    const upload = parseRequest(uploadHeaders, request.headers);
    const { size_bytes: sizeBytes } = upload;
    if (sizeBytes > maxShardBytes(settings))
      throw new HttpError(400, `a shard may have ${maxShardBytes(settings)} bytes at most`);
    if (Number(request.headers['content-length'] ?? sizeBytes) !== sizeBytes) throw wrongSize();
    const pendingBytes = (): number => uploadingBytes.get(accountId) ?? 0;
    admit(context, catalogs.live(accountId), upload, pendingBytes());
    uploadingBytes.set(accountId, pendingBytes() + sizeBytes);
    try {
      return [
        201,
        { buffer_id: await store(context, request, accountId, upload), status: 'RELAY_BUFFERED' },
      ];
    } finally {
      uploadingBytes.set(accountId, pendingBytes() - sizeBytes);
    }
  },
};
