// Sends shards: from the buffer to their node, and from a node or the buffer to whoever asks.
import { bearerOf, requireNode } from '../http/auth.js';
import { loggedIn, open, type Call, type Routes } from '../http/route.js';
import { HttpError, parseRequest } from '../protocol/errors.js';
import { hex32 } from '../protocol/fields.js';
import { maxShardBytes } from '../settings.js';

async function download(
  { context, output, params }: Call,
  accountId: string,
  askerId: string,
): Promise<undefined> {
  const { catalogs, hub, nodeStreams, files, settings } = context;
  const hash = parseRequest(hex32, params.object_id);
  const ceilingBytes = maxShardBytes(settings);
  const tried = new Set<string>();
  // Nodes serve any hash, so this lookup in the account's catalog is the only access check. It is repeated
  // after each failure, since another node may have fetched the buffered copy meanwhile.
  function nextHolder() {
    const holders = catalogs
      .live(accountId)
      .locations.storing(hash)
      .filter(({ node_id }) => !tried.has(node_id));
    // Try the asking node last, since it has probably lost its own copy.
    return holders.find(({ node_id }) => node_id !== askerId) ?? holders[0];
  }
  // Turn off the idle timeout while waiting for nodes. Each request to a node has its own timeout.
  output.response.setTimeout(0);
  for (let holder = nextHolder(); holder; holder = nextHolder()) {
    const { node_id, size_bytes } = holder;
    const socket = hub.socketOf(accountId, node_id);
    const wanted = {
      hash,
      limitBytes: Math.min(size_bytes || Infinity, ceilingBytes),
      isSizeKnown: Boolean(size_bytes),
    };
    if (!output.isOpen || (socket && (await nodeStreams.request(context, socket, wanted, output))))
      return;
    tried.add(node_id);
  }
  const copy = catalogs.live(accountId).locations.bufferedWith(hash);
  const file = copy && (await files.open(copy.buffer_id));
  if (!file) throw new HttpError(404, 'shard_unavailable');
  await output.shardFile(file, copy.size_bytes);
}

export const DOWNLOAD_ROUTES: Routes = {
  'GET /shards/:object_id': loggedIn((call) =>
    download(call, call.accountId, call.login.device_id),
  ),

  'GET /node/shards/:object_id': open((call) => {
    const node = requireNode(call.context, call.request);
    return download(call, node.account_id, node.id);
  }),

  'GET /buffer/fetch': open(async ({ context, request, output, query }) => {
    const node = requireNode(context, request);
    if (query.has('token'))
      throw new HttpError(400, 'the token belongs in the Authorization header');
    const shard = context.offers.acceptFetch(node, bearerOf(request) ?? '');
    const file = await context.files.open(shard.buffer_id);
    if (!file) {
      context.offers.failed(shard, 'its file is missing');
      throw new HttpError(404, 'the shard is no longer buffered');
    }
    await output.shardFile(file, shard.size_bytes, {
      'X-Nodus-File-ID': shard.file_id,
      'X-Nodus-Version-Number': shard.version_number,
      'X-Nodus-Shard-Index': shard.shard_index,
      'X-Nodus-Hash': shard.hash,
    });
    return undefined;
  }),
};
