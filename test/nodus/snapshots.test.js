import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { until } from '../support/wait.js';
import { file, keyFor, randomShard, version } from './support/data.js';
import { PASSWORD, newAccount } from './support/peers.js';
import { startNodus, startOnFakeClock } from './support/relay.js';
import { makeSnapshot, rebuild, sendSnapshot } from './support/snapshot.js';

const LONG_AGO = '2020-01-01T00:00:00.000Z';
const TWO_CHUNKS = { file_version: [version('a')], folder: [{ folder_id: 'f' }] };
const fileIds = async (device) =>
  (await device.ask('GET /files')).map(({ file_id }) => file_id).sort();

t.test('a snapshot is checked in order before it begins', async (t) => {
  const { device, node } = await newAccount(await startNodus(t));
  await device.addFile();
  const second = await (await device.pair()).connect();
  const begin = async (overrides, sender = node) =>
    `${await sendSnapshot(sender, { begin: makeSnapshot(sender, {}, overrides).begin })}`;
  const cursor = (origin_id, sequence) => ({ origin_id, sequence });
  let faults = {};
  // Each fault is added to those that are checked after it.
  for (const [code, fault] of [
    ['invalid_snapshot_sequence', { snapshot_sequence: 0 }],
    ['invalid_cursor_map', { cursors: [cursor('', 1)] }],
    ['invalid_cursor_map', { cursors: [cursor('x', -1)] }],
    ['invalid_cursor_map', { cursors: [cursor('x', 1), cursor('x', 1)] }],
    ['invalid_cursor_map', { cursors: [cursor(device.id, 2 ** 52 + 1)] }],
    ['auth_failed', { signature: second.sign('') }],
    ['incompatible_version', { data_schema_version: '2.0' }],
    ['auth_failed', { node_id: second.id }],
  ])
    t.equal(await begin((faults = { ...faults, ...fault })), code, JSON.stringify(fault));
  t.equal(await begin({}, second), 'auth_failed', 'it is not the primary');

  t.strictSame(
    await rebuild(
      node,
      {},
      { snapshot_sequence: 50, cursors: [cursor(device.id, 2), cursor('unheard', 9)] },
    ),
    [],
  );
  t.strictSame(await fileIds(device), []);
  t.equal(await begin({ snapshot_sequence: 50 }), 'stale_snapshot');
  t.equal(await begin({ snapshot_sequence: 51 }), '');
  t.equal(await begin({ snapshot_sequence: 52 }), 'rebuild_in_progress');
});

t.test('a bad chunk or end aborts the snapshot, says so, and leaves live data', async (t) => {
  const { site, device, node } = await newAccount(
    await startNodus(t, { max_snapshot_bytes: '10kB' }),
  );
  const kept = await device.addFile();
  await node.sync();
  const second = await (await device.pair()).connect();
  const withChunk =
    (change) =>
    ({ chunks: [first] }) => ({ chunks: [{ ...first, ...change }] });
  for (const [name, code, spoil] of [
    ['a gap', 'validation_error', ({ chunks }) => ({ chunks: [chunks[1]] })],
    [
      'a different repeat',
      'validation_error',
      ({ chunks }) => ({ chunks: [chunks[0], { ...chunks[1], chunk_index: 0 }] }),
    ],
    [
      'a surplus chunk',
      'validation_error',
      ({ chunks }) => ({ chunks: [...chunks, { ...chunks[0], chunk_index: 2 }] }),
    ],
    ['an unknown type', 'validation_error', withChunk({ record_type: 'album' })],
    ['a bad record', 'validation_error', withChunk({ records: [{ file_id: 'a' }] })],
    [
      'too many records',
      'validation_error',
      withChunk({ record_type: 'folder', records: Array(1001).fill({}) }),
    ],
    ['too many bytes', 'validation_error', withChunk({ records: Array(200).fill(version('a')) })],
    ['too few chunks', 'validation_error', ({ chunks, end }) => ({ chunks: [chunks[0]], end })],
    [
      'other records',
      'validation_error',
      ({ chunks, end }) => ({ chunks: [{ ...chunks[0], records: [] }, chunks[1]], end }),
    ],
    [
      'another hash',
      'validation_error',
      ({ chunks, end }) => ({
        chunks,
        end: { ...end, final_hash: 'x', signature: node.sign('x') },
      }),
    ],
    [
      'another signer',
      'auth_failed',
      ({ chunks, end }) => ({ chunks, end: { ...end, signature: second.sign(end.final_hash) } }),
    ],
  ]) {
    const snapshot = makeSnapshot(node, TWO_CHUNKS);
    t.strictSame(
      await sendSnapshot(node, { begin: snapshot.begin, ...spoil(snapshot) }),
      [code],
      name,
    );
    t.strictSame(await sendSnapshot(node, { end: snapshot.end }), ['not_found']);
  }
  t.strictSame(await fileIds(device), [kept]);
  t.ok(await until(() => readdirSync(join(site.dataDir, 'staging')).length === 0));

  const { begin, chunks, end } = makeSnapshot(node, TWO_CHUNKS, { hashes: 'arrival' });
  await sendSnapshot(node, { begin, chunks: [chunks[0]] });
  t.strictSame(await sendSnapshot(second, { chunks, end }), [
    'not_found',
    'not_found',
    'not_found',
  ]);
  t.strictSame(await sendSnapshot(node, { chunks, end }), [], 'an identical repeat is ignored');
  t.strictSame(await fileIds(device), ['a']);
});

t.test('an abandoned snapshot does not block the account', async (t) => {
  const { site, node } = await newAccount(await startOnFakeClock(t));
  await sendSnapshot(node, { begin: makeSnapshot(node, TWO_CHUNKS).begin });
  await node.socket.close();
  await node.connect();
  const { begin, chunks } = makeSnapshot(node, TWO_CHUNKS);
  t.strictSame(await sendSnapshot(node, { begin }), []);
  async function errorsAfter(seconds) {
    const errors = [];
    for (let passed = 0; passed < seconds; passed += 10) {
      site.clock.advance(10_000);
      errors.push(...(await node.socket.errors()));
    }
    return errors;
  }
  await errorsAfter(100);
  await sendSnapshot(node, { chunks: [chunks[0]] });
  t.strictSame(await errorsAfter(110), []);
  t.strictSame(await errorsAfter(10), ['validation_error']);
  t.strictSame(await rebuild(node, TWO_CHUNKS), []);
});

t.test('the sender must still be the primary at the end', async (t) => {
  const { site, device, node } = await newAccount(await startOnFakeClock(t));
  const { begin, chunks, end } = makeSnapshot(node, TWO_CHUNKS);
  t.strictSame(await sendSnapshot(node, { begin, chunks }), []);
  const kept = await device.addFile();
  await node.sync();
  // The revocation falls between two of the promotion's transactions.
  const { catalogs, peers } = site.context;
  const { freeze } = catalogs;
  catalogs.freeze = (...args) => {
    peers.revoke(node.id);
    return freeze.apply(catalogs, args);
  };
  t.strictSame(await sendSnapshot(node, { end }), ['auth_failed']);
  t.strictSame(await fileIds(device), [kept]);
});

t.test('a promotion keeps what is newer than the snapshot, and what it cannot know', async (t) => {
  const { site, device, node } = await newAccount(await startNodus(t));
  const [revoked, absent] = [await device.another(), await device.pair()];
  for (const id of ['kept', 'dropped', 'purging'])
    await device.commit(['FILE_VERSION_ADDED', version(id), { timestamp: LONG_AGO }]);
  await device.commit(
    ['CONFLICT_RESOLVED', { file_id: 'kept', keep_version: 1 }],
    ['TOMBSTONE_CREATED', file('purging')],
  );
  const buffered = await device.buffer('kept', absent);
  for (const id of ['dropped', 'purging']) await device.buffer(id, absent);
  await device.ask('DELETE /tombstones/file/purging');
  await node.socket.attempt('tombstone_ack', { ...file('purging'), status: 'deleted' });
  const [purging] = await device.ask('GET /tombstones');
  await node.sync();
  await device.addFile('newer');
  await device.commit(
    ...[device, revoked].map(({ id }) => [
      'KEY_ENVELOPE_ADDED',
      { file_id: 'newer', ...keyFor(id) },
    ]),
  );
  await device.ask(`DELETE /devices/${revoked.id}`);

  const derived = randomShard();
  const errors = await rebuild(node, {
    shard_hash: [...[0, 1].map((shard_index) => ['kept', shard_index]), ['orphan', 0]].map(
      ([file_id, shard_index]) => ({
        file_id,
        version_number: 1,
        shard_index,
        shard_hash: derived.hash,
      }),
    ),
    key_envelope: [
      { file_id: 'kept', ...keyFor(node.id, 'node') },
      { file_id: 'kept', ...keyFor(revoked.id) },
      { file_id: 'orphan', ...keyFor(device.id) },
    ],
    folder_key_envelope: [{ folder_id: 'f', ...keyFor(device.id), created_at: null }],
    file_version: [
      version('kept', { encrypted_name: 'renamed', parent_version_id: null, unknown: 1 }),
      version('purging'),
    ],
    folder: [{ folder_id: 'f', created_at: LONG_AGO }],
    tombstone: [
      { ...file('purging'), deleted_at: purging.deleted_at },
      { ...file('no such file'), deleted_at: LONG_AGO },
    ],
    activity: [
      {
        activity_id: '1',
        device_id: device.id,
        kind: 'move',
        outcome: 'complete',
        created_at: LONG_AGO,
      },
    ],
  });
  t.strictSame(errors, []);
  t.strictSame(await fileIds(device), ['kept', 'newer']);
  t.has(await device.file('kept'), {
    encrypted_name: 'renamed',
    created_at: LONG_AGO,
    preferred_version: 1,
    versions: [{ created_at: LONG_AGO }],
  });
  t.strictSame((await device.file('kept')).locations.map(Object.values), [
    [1, 0, absent.id, 'RELAY_BUFFERED', buffered.hash, 100],
    [1, 1, node.id, 'NODE_STORED', derived.hash, null],
  ]);
  const { file_envelopes, folder_envelopes } = await device.ask('GET /envelopes/export');
  t.strictSame(
    file_envelopes.map(({ file_id, recipient_id }) => [file_id, recipient_id]),
    [
      ['newer', device.id],
      ['kept', node.id],
    ],
  );
  t.equal(folder_envelopes.length, 1);
  t.has(await device.ask('GET /folders'), [{ created_at: LONG_AGO }]);
  t.has(await device.ask('GET /activities'), { activities: [{ kind: 'move' }] });
  const tombstones = await device.ask('GET /tombstones');
  t.strictSame([tombstones[0], tombstones[1].entity_id], [purging, 'no such file']);
  t.has(await device.batch([]), { last_origin_sequence: device.sequence }, 'no cursor falls');
  t.ok(await until(() => site.bufferFiles().length === 2), 'the dropped file loses its bytes');
  t.strictSame((await device.download(buffered)).bytes, buffered.bytes);
});

t.test('a large promotion holds up no other account, and loses no batch of its own', async (t) => {
  const site = await startNodus(t, { registration: 'open' });
  const [{ device, node }, other] = [await newAccount(site), await newAccount(site)];
  const many = (length) => ({
    file_version: Array.from({ length }, (_, i) => version(`file ${i}`)),
  });
  await rebuild(node, many(20_000));
  const { begin, chunks, end } = makeSnapshot(node, many(20_001));
  await sendSnapshot(node, { begin, chunks });
  let isPromoted = false;
  const promoting = sendSnapshot(node, { end }).finally(() => (isPromoted = true));
  const keepAdding = async (writer) => {
    let count = 0;
    for (; !isPromoted && count < 200; count++) await writer.addFile();
    return count;
  };
  const [own, others] = await Promise.all([keepAdding(device), keepAdding(other.device)]);
  t.strictSame(await promoting, []);
  t.ok(others > 10, `the other account had ${others} batches meanwhile`);
  t.equal((await fileIds(device)).length, 20_001 + own);
});

t.test('a rebuild does not bring back the envelopes of a replaced recovery key', async (t) => {
  const { device, node } = await newAccount(await startNodus(t));
  const keys = [1, 2].map((byte) => Buffer.alloc(32, byte).toString('base64'));
  for (const recovery_public_key of keys)
    await device.ask('PUT /account/recovery', { recovery_public_key, current_password: PASSWORD });
  const key_envelope = keys.map((key) => ({ file_id: 'a', ...keyFor(key, 'recovery') }));
  t.strictSame(await rebuild(node, { file_version: [version('a')], key_envelope }), []);
  const envelopes = await device.ask('GET /envelopes?file_id=a');
  t.strictSame(
    envelopes.map(({ recipient_id }) => recipient_id),
    [keys[1]],
  );
});
