// Short ways to see what the relay has done.
import { Socket } from './socket.js';

export const fileIds = async (device) =>
  (await device.ask('GET /files')).map(({ file_id }) => file_id).sort();

export const recipientsOf = async (device, query) =>
  (await device.ask(`GET /envelopes?${query}`)).map(({ recipient_id }) => recipient_id).sort();

/** Resolves to the code that the relay has closed a socket with, or to `open` if it still answers. */
export const fateOf = (socket) =>
  socket.errors().then(
    () => 'open',
    () => socket.closed,
  );

/** Opens a socket as a browser with these headers would. */
export const openAsBrowser = (site, auth) =>
  Socket.open(site, { headers: { ...auth, origin: site.url } });

/** Makes a node answer each request for a shard. Returns the hashes that it is asked for. */
export function serveOnRequest(node, ...shards) {
  const asked = [];
  node.socket.handlers = {
    shard_fetch_request(request) {
      asked.push(request.object_id);
      const shard = shards.find(({ hash }) => hash === request.object_id);
      node.socket.send('shard_fetch_result', { ...request, status: shard ? 'ok' : 'missing' });
      if (shard) node.stream(request.request_id, shard.bytes);
    },
  };
  return asked;
}

/** Resolves to `whole` if a download brings the shard's bytes, and otherwise to its status. */
export async function downloadOf(device, shard) {
  const { status, bytes } = await device.download(shard);
  return bytes.equals(shard.bytes) ? 'whole' : status;
}
