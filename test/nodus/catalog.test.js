import t from 'tap';
import { file, keyFor, version } from './support/data.js';
import { newAccount } from './support/peers.js';
import { startNodus, startOnFakeClock } from './support/relay.js';

const onDay = (day) => ({ timestamp: new Date(Date.UTC(2020, 0, day)).toISOString() });
const idsOf = (events) => events.map(({ event_id }) => event_id);

t.test('long lists come whole and in order', async (t) => {
  const { device, node } = await newAccount(await startNodus(t));
  const ids = Array.from({ length: 1200 }, (_, i) => `id ${i}`);
  // Many share a time, and the later half is the older.
  const timeOf = (i) => onDay(i < 600 ? 2 : 1);
  const inTimeOrder = [...ids.slice(600), ...ids.slice(0, 600)];
  await device.commit(...ids.map((file_id, i) => ['FILE_CREATED', { file_id }, timeOf(i)]));
  await device.commit(...ids.map((folder_id, i) => ['FOLDER_CREATED', { folder_id }, timeOf(i)]));
  const listed = async (path, key) => (await device.ask(`GET ${path}`)).map((row) => row[key]);
  t.strictSame(await listed('/files', 'file_id'), inTimeOrder.toReversed());
  t.strictSame(await listed('/folders', 'folder_id'), inTimeOrder);

  await device.commit(
    ...ids.slice(0, 900).map((folder_id, i) => ['FOLDER_DELETED', { folder_id }, timeOf(i)]),
  );
  t.strictSame(await listed('/folders', 'folder_id'), ids.slice(900));
  t.strictSame(
    await listed('/tombstones', 'entity_id'),
    [...ids.slice(600, 900), ...ids.slice(0, 600)].reverse(),
  );
  node.socket.send('sync_hello', { node_id: node.id, cursors: [] });
  t.strictSame(
    (await node.socket.all('event_batch')).map(({ events }) => events.length),
    [500, 500, 500, 500, 500, 500, 300],
  );
  const tooMany = Array.from({ length: 10_001 }, () =>
    device.event('FOLDER_CREATED', { folder_id: 'x' }),
  );
  t.equal(await device.socket.attempt('event_batch', { events: tooMany }), 'validation_error');
});

t.test("one file's many versions, locations and keys come whole and in order", async (t) => {
  const { device, node } = await newAccount(await startNodus(t));
  const numbers = Array.from({ length: 500 }, (_, i) => 1000 + i);
  const commit = (type, payloadOf) =>
    node.commit(...numbers.toReversed().map((n) => [type, payloadOf(n)]));
  await commit('FILE_MODIFIED', (version_number) => version('a', { version_number }));
  await commit('FILE_SHARD_STORED', (n) => ({
    file_id: 'a',
    version_number: n < 1300 ? 1000 : n,
    shard_index: n,
    hash: 'ab'.repeat(32),
  }));
  await commit('KEY_ENVELOPE_ADDED', (n) => ({ file_id: 'a', ...keyFor(`${n}`) }));
  const { versions, locations } = await device.file('a');
  t.strictSame(
    versions.map(({ version_number }) => version_number),
    numbers,
  );
  t.strictSame(
    locations.map(({ shard_index }) => shard_index),
    numbers,
  );
  t.strictSame(
    (await device.ask('GET /envelopes?file_id=a')).map(({ recipient_id }) => Number(recipient_id)),
    numbers,
  );
});

t.test('a file is shown with every field, and its times come from its events', async (t) => {
  const { device, node } = await newAccount(await startOnFakeClock(t));
  await device.commit(
    [
      'FILE_CREATED',
      { file_id: 'a', parent_folder_id: 'absent', encrypted_name: 'old' },
      { timestamp: '2020-01-01t02:00:00.000999+02:00' },
    ],
    ['FILE_CREATED', { file_id: 'a', encrypted_name: 'new' }, onDay(2)],
    [
      'FILE_MODIFIED',
      version('a', { encrypted_name: 'ignored' }),
      { timestamp: '2020-02-30T00:00:00Z' },
    ],
  );
  const now = '2030-01-15T00:00:00.000Z';
  t.strictSame(await device.ask('GET /files'), [
    {
      file_id: 'a',
      parent_folder_id: null,
      encrypted_name: 'new',
      created_at: onDay(1).timestamp,
      updated_at: now,
      preferred_version: null,
      versions: [
        {
          version_number: 1,
          shard_count: 1,
          version_hash: 'v1',
          conflict_status: 'none',
          conflicted_name: null,
          created_at: now,
        },
      ],
      locations: [],
    },
  ]);
  t.strictSame(
    (await node.sync()).map(({ timestamp }) => timestamp),
    [onDay(1).timestamp, onDay(2).timestamp, now],
  );
});

t.test('key envelopes are listed, summed up and exported', async (t) => {
  const { device, node } = await newAccount(await startNodus(t));
  const file_id = await device.addFile();
  const fileKeys = [keyFor('a'), { ...keyFor('b', 'node'), encrypted_key: 'later' }].map((key) => ({
    file_id,
    ...key,
  }));
  const folderKeys = [{ folder_id: 'f', ...keyFor('a') }];
  await device.commit(
    ['FOLDER_CREATED', { folder_id: 'f' }],
    ['KEY_ENVELOPE_ADDED', { file_id, ...keyFor('b', 'node') }],
    ...fileKeys.toReversed().map((key) => ['KEY_ENVELOPE_ADDED', key, onDay(1)]),
    ['FOLDER_KEY_ENVELOPE_ADDED', folderKeys[0], onDay(2)],
    ['TOMBSTONE_CREATED', file(file_id)],
  );
  t.strictSame(await device.ask(`GET /envelopes?file_id=${file_id}`), fileKeys);
  t.strictSame(await device.ask('GET /envelopes?folder_id=f'), folderKeys);
  t.strictSame(await device.ask('GET /envelopes?file_id=f'), []);
  t.equal(await device.status('GET /envelopes'), 400);
  t.strictSame(await device.ask('GET /folder-envelopes'), folderKeys);
  t.strictSame(await device.ask('GET /envelopes/summary'), [
    {
      recipient_id: 'a',
      recipient_kind: 'device',
      file_count: 1,
      folder_count: 1,
      last_updated: onDay(2).timestamp,
    },
    {
      recipient_id: 'b',
      recipient_kind: 'node',
      file_count: 1,
      folder_count: 0,
      last_updated: onDay(1).timestamp,
    },
  ]);
  const { generated_at, ...exported } = await device.ask('GET /envelopes/export');
  t.match(generated_at, /Z$/);
  t.strictSame(exported, {
    account_id: device.accountId,
    file_envelopes: fileKeys,
    folder_envelopes: folderKeys,
  });
  t.equal((await node.sync()).length, 8);
});

t.test('the activity feed is newest first, and limited', async (t) => {
  const { device } = await newAccount(await startNodus(t));
  const entry = (day, more) => ({
    activity_id: `${day}`,
    kind: 'upload',
    outcome: 'failed',
    created_at: onDay(day).timestamp,
    ...more,
  });
  await device.commit(...Array.from({ length: 600 }, (_, day) => ['ACTIVITY_LOGGED', entry(day)]), [
    'ACTIVITY_LOGGED',
    entry(599, { detail: 'second' }),
  ]);
  const feed = async (limit) => (await device.ask(`GET /activities?limit=${limit}`)).activities;
  t.strictSame(await feed(1), [
    { ...entry(599), file_id: null, path: null, detail: null, device_id: device.id },
  ]);
  for (const [limit, length] of [
    ['', 200],
    ['0', 200],
    ['-3', 200],
    ['x', 200],
    ['9999', 500],
  ])
    t.equal((await feed(limit)).length, length, `limit=${limit}`);
});

t.test('a malformed event fails, and is never logged', async (t) => {
  const { site, device, node } = await newAccount(await startNodus(t));
  const file_id = await device.addFile();
  const malformed = [
    ['FILE_CREATED', null],
    ['FILE_CREATED', { file_id: '' }],
    ['FILE_CREATED', { file_id: 'cut\0short' }],
    ['FILE_CREATED', { file_id: 'a', unknown: '\udc00' }],
    ['FILE_CREATED', { file_id: 'a', unknown: JSON.parse('['.repeat(99) + ']'.repeat(99)) }],
    ['FILE_VERSION_ADDED', version(file_id, { shard_count: true })],
    ['FILE_VERSION_ADDED', version(file_id, { conflict_status: 'maybe' })],
    ['FILE_VERSION_ADDED', version(file_id, { version_number: Number.MAX_SAFE_INTEGER })],
    ['FILE_CREATED', { file_id: 'a', unknown: 'x'.repeat(5e6) }],
    ['FILE_DELETED', {}],
    ['TOMBSTONE_CREATED', { file_id }],
    ['KEY_ENVELOPE_ADDED', { file_id, ...keyFor('a'), encrypted_key: '' }],
    ['FILE_SHARD_MANIFEST', { file_id, version_number: 1, shard_hashes: [], signature: '' }],
    [
      'ACTIVITY_LOGGED',
      { activity_id: 'a', kind: 'dance', outcome: 'failed', created_at: onDay(1).timestamp },
    ],
  ];
  for (const change of malformed)
    t.has(
      await device.batch([device.event(...change)]),
      { reason: 'rejected' },
      JSON.stringify(change).slice(0, 70),
    );
  const skipped = malformed.map((change) => node.event(...change));
  t.strictSame(await node.batch(skipped), { applied_event_ids: [] });
  t.strictSame(
    await node.batch(skipped),
    { applied_event_ids: idsOf(skipped) },
    'so that the node stops resending them',
  );
  await site.logged('event is skipped');
  t.equal((await node.sync()).length, 2);
  t.equal(
    await device.socket.attempt('event_batch', { events: [{ type: 'FILE_CREATED' }] }),
    'validation_error',
  );
});

t.test('a conflict is resolved under the relay’s own origin', async (t) => {
  const { device, node } = await newAccount(await startNodus(t));
  const file_id = await device.addFile();
  await device.commit(
    ...[2, 3].map((version_number) => [
      'FILE_MODIFIED',
      version(file_id, { version_number, parent_version_id: 1 }),
    ]),
  );
  await node.sync();
  await device.socket.all('catalog_changed');
  const resolve = (body, id = file_id) => device.call(`POST /files/${id}/conflicts/resolve`, body);
  t.has(await resolve({ keep_version: 4 }), { status: 400 });
  t.strictSame((await resolve(undefined, 'unknown')).body, { status: 'ok', resolved: 0 });
  t.strictSame((await resolve()).body, { status: 'ok', resolved: 2 });
  t.strictSame((await resolve({ keep_version: 2 })).body, {
    status: 'ok',
    resolved: 0,
    preferred_version: 2,
  });
  const events = await node.sync();
  t.strictSame(
    events.map(({ origin_id, payload }) => [origin_id, payload]),
    [
      [`relay:${device.accountId}`, { file_id }],
      [`relay:${device.accountId}`, { file_id, keep_version: 2 }],
    ],
  );
  t.ok(events[1].origin_sequence > events[0].origin_sequence);
  t.strictSame(
    await device.socket.all('catalog_changed'),
    idsOf(events).map((id) => ({ event_ids: [id], source: 'system' })),
  );
});
