import t from 'tap';
import { until } from '../support/wait.js';
import { file, keyFor, version } from './support/data.js';
import { newAccount } from './support/peers.js';
import { startNodus, startOnFakeClock } from './support/relay.js';

const [HOUR_MS, DAY_MS] = [3_600_000, 86_400_000];
const onDay = (day) => ({ timestamp: new Date(Date.UTC(2020, 0, day)).toISOString() });

t.test('a restore reaches a node that never saw the delete, and cannot undo a purge', async (t) => {
  const { device, node } = await newAccount(await startNodus(t));
  const file_id = await device.addFile('a/b c');
  await node.hold(file_id);
  await node.sync();
  const path = `/tombstones/file/${encodeURIComponent(file_id)}`;
  await device.commit(['FILE_DELETED', { file_id, more: 1 }]);
  t.equal(await device.status('POST /tombstones/album/a/restore'), 400);
  t.equal(await device.status(`POST ${path}/restore`), 204);
  t.strictSame(await node.socket.next('restore_tombstone'), file(file_id));
  t.strictSame(
    (await node.sync()).map(({ type, payload }) => [type, payload]),
    [
      ['FILE_DELETED', { file_id, more: 1, ...file(file_id) }],
      ['TOMBSTONE_REMOVED', file(file_id)],
    ],
  );

  await device.commit(['TOMBSTONE_CREATED', { entity_id: file_id }]);
  t.strictSame(await device.ask(`DELETE ${path}`), { status: 'purging', nodes: [node.id] });
  t.equal(await device.status(`POST ${path}/restore`), 409);
  t.strictSame(await node.batch([node.event('TOMBSTONE_REMOVED', file(file_id))]), {
    applied_event_ids: [],
  });
  await node.sync();
  t.strictSame(await node.socket.all('purge_tombstone'), [file(file_id), file(file_id)]);
});

t.test("a folder's purge waits for every node, and spares the files in it", async (t) => {
  const { site, device, node } = await newAccount(await startNodus(t));
  const [second, folder] = [
    await (await device.pair()).connect(),
    { entity_type: 'folder', entity_id: 'f' },
  ];
  await device.commit(
    ['FOLDER_CREATED', { folder_id: 'f', encrypted_name: 'name' }],
    ['FOLDER_KEY_ENVELOPE_ADDED', { folder_id: 'f', ...keyFor('a') }],
    ['FILE_CREATED', { file_id: 'a', parent_folder_id: 'f' }],
    ['FILE_VERSION_ADDED', version('a')],
    ['FOLDER_DELETED', { folder_id: 'f' }],
    ['FOLDER_CREATED', { folder_id: 'f', encrypted_name: 'has no effect' }],
  );
  await device.buffer('a', node);
  t.has(await device.ask('DELETE /tombstones/folder/f'), { nodes: [node.id, second.id] });
  await node.socket.attempt('tombstone_ack', { ...folder, status: 'purged' });
  await second.socket.attempt('tombstone_ack', { ...file('f'), status: 'purged' });
  t.match(await device.ask('GET /tombstones'), [
    {
      ...folder,
      encrypted_name: 'name',
      nodes: { length: 1, 0: { deleted_at: /Z$/, purged_at: /Z$/ } },
    },
  ]);
  await second.socket.attempt('tombstone_ack', { ...folder, status: 'purged' });
  for (const path of ['/tombstones', '/folders', '/folder-envelopes'])
    t.strictSame(await device.ask(`GET ${path}`), []);
  t.strictSame([await device.statuses('a'), site.bufferFiles().length], [['RELAY_BUFFERED'], 1]);
});

t.test('a tombstone expires with its bytes, 90 days after the relay learned of it', async (t) => {
  const { site, device, node } = await newAccount(await startOnFakeClock(t));
  const file_id = await device.addFile();
  await device.buffer(file_id, node);
  await device.commit(['TOMBSTONE_CREATED', file(file_id), onDay(1)]);
  async function afterSweep(stepMs) {
    site.clock.stepWall(stepMs);
    site.clock.advance(HOUR_MS);
    await device.logIn(device.email);
    return device.ask('GET /tombstones');
  }
  t.match(await afterSweep(89 * DAY_MS), [{ purge_after: onDay(91).timestamp }]);
  t.strictSame(await afterSweep(DAY_MS), []);
  t.strictSame(await device.ask('GET /files'), []);
  t.ok(await until(() => site.bufferFiles().length === 0));
});
