import { MessageError } from '../protocol/errors.js';
import type { Catalog } from '../store/catalogs.js';
import { fileOf } from '../store/items.js';
import type { BufferedShard } from '../store/locations.js';
import type { Handlers, Message } from './handler.js';
import { forwardTo, requireOwnNode } from './presence.js';

const notFound = (what: string): MessageError =>
  new MessageError('not_found', `there is no such ${what}`);

/** The buffered copies of a shard that no node is fetching, newest version first. */
function waitingCopies(
  { context }: Message,
  catalog: Catalog,
  fileId: string,
  index: number,
): BufferedShard[] {
  const item = catalog.items.find(fileOf(fileId));
  const copies = item === undefined ? [] : catalog.locations.bufferedOf(item, index);
  return copies.filter(({ node_id, buffer_id }) => !context.offers.isReceiving(node_id, buffer_id));
}

export const TRANSFER_HANDLERS = {
  async shard_ack({ context, sender }, ack) {
    const { catalogs, offers, notices, clock } = context;
    await catalogs.write(sender.account_id, ({ items, locations }) => {
      const item = items.find(fileOf(ack.file_id));
      const buffer_id =
        item === undefined
          ? undefined
          : locations.find({ ...ack, item, node_id: sender.id })?.buffer_id;
      const shard = buffer_id ? locations.bufferedAs(buffer_id) : undefined;
      if (!shard) return;
      if (ack.status === 'failed') offers.failed(shard, ack.error_message);
      if (ack.status !== 'verified' || !offers.isReceiving(sender.id, shard.buffer_id)) return;
      if (locations.store(shard, clock.wallMs())) notices.send(sender.account_id, 'sync_complete');
    });
  },

  shard_fetch_result: ({ context, socket }, { request_id, status }) =>
    context.nodeStreams.find(socket, request_id)?.result(status === 'ok'),
  shard_fetch_done: ({ context, socket }, { request_id }) =>
    context.nodeStreams.find(socket, request_id)?.done(),

  async shard_upload({ context, sender }, announced) {
    const { catalogs, peers, clock } = context;
    await catalogs.write(sender.account_id, ({ items, locations }) => {
      const { target_node: node_id, size: size_bytes } = announced;
      const item = items.withVersion(announced.file_id, announced.version_number);
      if (item === undefined) throw notFound('file version');
      if (!node_id) return;
      if (!peers.findActive(sender.account_id, 'node', node_id)) throw notFound('node');
      const slot = { ...announced, item, node_id };
      if (!locations.find(slot))
        locations.put({ ...slot, size_bytes, status: 'UPLOADING' }, clock.wallMs());
    });
  },

  shard_fetch(message, { source, file_id, shard_index, version_number }) {
    const { context, socket, sender } = message;
    if (source !== 'relay_buffer') {
      requireOwnNode(message, source);
      forwardTo(message, source);
      return;
    }
    if (sender.kind !== 'node') throw new MessageError('auth_failed', 'a device downloads by HTTP');
    const shard = waitingCopies(
      message,
      context.catalogs.live(sender.account_id),
      file_id,
      shard_index,
    ).find(
      (copy) =>
        copy.node_id === sender.id &&
        copy.version_number === (version_number ?? copy.version_number),
    );
    if (!shard) throw notFound('buffered shard');
    context.offers.offer(sender, shard, socket);
  },

  async shard_delete(message, { file_id, shard_index }) {
    const { catalogs, clock } = message.context;
    await catalogs.write(message.sender.account_id, (catalog) => {
      const spare = waitingCopies(message, catalog, file_id, shard_index).filter((copy) =>
        catalog.locations.isStored(copy),
      );
      if (spare.length === 0) throw notFound('spare copy');
      for (const copy of spare) catalog.locations.unbuffer(copy, clock.wallMs());
    });
  },
} satisfies Partial<Handlers>;
