// Tries every route, message and event against another account's ids.
import t from 'tap';
import { EVENT_PAYLOADS } from '#dist/nodus/protocol/events.js';
import { INCOMING } from '#dist/nodus/protocol/messages.js';
import { ROUTES } from '#dist/nodus/routes/index.js';
import { file, keyFor, shardFrame, version } from './support/data.js';
import { Device, PASSWORD, Signer, newAccount } from './support/peers.js';
import { readAll, startNodus } from './support/relay.js';
import { makeSnapshot, rebuild, sendSnapshot } from './support/snapshot.js';

const site = await startNodus(t, { registration: 'open' });
const [victim, { device, node }] = [await newAccount(site), await newAccount(site)];
const [file_id, deleted, folder_id] = ['secret file', 'secret deleted', 'secret folder'].map((id) =>
  id.replace(' ', '-'),
);
const [victimDevice, victimNode] = [victim.device.id, victim.node.id];
const activity = {
  activity_id: 'secret',
  kind: 'move',
  outcome: 'failed',
  created_at: '2020-01-01T00:00:00Z',
};

await victim.device.commit(
  ...[file_id, deleted].map((id) => [
    'FILE_VERSION_ADDED',
    version(id, { conflict_status: 'flagged' }),
  ]),
  ['FOLDER_CREATED', { folder_id }],
  ['KEY_ENVELOPE_ADDED', { file_id, ...keyFor(victimDevice) }],
  ['FOLDER_KEY_ENVELOPE_ADDED', { folder_id, ...keyFor(victimDevice) }],
  ['ACTIVITY_LOGGED', activity],
);
const [buffered, stored] = [
  await victim.device.buffer(file_id, victim.node),
  await victim.node.hold(deleted),
];
const notice = await victim.node.socket.next('pending_notify');
await victim.device.commit(['TOMBSTONE_CREATED', file(deleted)]);
const snapshot = makeSnapshot(victim.node, {});
await sendSnapshot(victim.node, { begin: snapshot.begin });
const download = site.open(`GET /shards/${stored.hash}`, { headers: victim.device.auth }).end();
const request_id = await victim.node.answer();
const ownFile = await device.addFile();

const LISTS = [
  '/files',
  '/folders',
  '/tombstones',
  '/folder-envelopes',
  '/envelopes/summary',
  '/activities',
  '/devices',
  '/nodes',
];
async function victimsView() {
  for (const { socket } of [victim.device, victim.node]) await socket.errors();
  const lists = await Promise.all(
    [...LISTS, `/envelopes?file_id=${file_id}`].map((path) => victim.device.ask(`GET ${path}`)),
  );
  return { lists, unread: [victim.device, victim.node].map(({ socket }) => socket.inbox.length) };
}
const before = await victimsView();
const leaks = (value) =>
  new RegExp(`secret|${victimDevice}|${victimNode}|${victim.device.accountId}`).test(
    JSON.stringify(value ?? ''),
  );

t.test('messages', async (t) => {
  const route = {
    from_peer: node.id,
    to_peer: victimNode,
    sdp: '',
    candidate: '',
    object_id: stored.hash,
  };
  const slot = { ...notice, transfer_id: 't' };
  const cases = {
    node_auth_response: [{ node_id: victimNode, signature: node.sign('') }],
    register: [
      { account_id: victim.device.accountId, node_id: victimNode, public_key: victimNode },
    ],
    heartbeat: [{ id: victimNode, storage: { used_bytes: 1, total_bytes: 1 } }],
    pong: [{ id: request_id }],
    presence_query: [{ request_id: 'r', peer_id: victimNode, kind: 'node' }, undefined, device],
    webrtc_offer: [route, 'not_found'],
    webrtc_answer: [{ ...route, to_peer: victimDevice }, 'not_found'],
    webrtc_ice_candidate: [{ ...route, from_peer: victimDevice }, 'auth_failed'],
    node_shard_fetch: [route, 'not_found'],
    shard_ack: [{ ...slot, status: 'verified' }],
    shard_fetch_result: [{ request_id, object_id: stored.hash, status: 'missing' }],
    shard_fetch_done: [{ request_id }],
    shard_upload: [{ ...slot, file_id: ownFile, target_node: victimNode }, 'not_found'],
    shard_fetch: [{ ...slot, source: victimNode }, 'not_found'],
    shard_delete: [slot, 'not_found'],
    tombstone_ack: [{ ...file(deleted), status: 'purged' }],
    sync_hello: [{ node_id: victimNode, cursors: [] }],
    event_batch: [
      { events: [node.event('FOLDER_CREATED', { folder_id: 'x' }, { origin_id: victimNode })] },
    ],
    batch_ack: [{ applied_event_ids: [] }],
    reconcile: [{ node_id: victimNode, content_hash: '', checkpoint: 0 }],
    snapshot_begin: [snapshot.begin, 'auth_failed'],
    snapshot_chunk: [{ ...snapshot.end, chunk_index: 0 }, 'not_found'],
    snapshot_end: [snapshot.end, 'not_found'],
  };
  t.strictSame(Object.keys(cases).sort(), Object.keys(INCOMING).sort());
  node.socket.ws.send(shardFrame(request_id, Buffer.from('forged')));
  for (const [type, [payload, code, sender = node]] of Object.entries(cases))
    t.equal(await sender.socket.attempt(type, payload), code, type);
  t.has(await device.socket.next('presence_result'), { online: false, reason: 'not_found' });
  t.strictSame(await node.socket.next('batch_ack'), { applied_event_ids: [] });
  t.notOk(leaks(node.socket.inbox));
});

t.test('events and snapshot records', async (t) => {
  const cases = {
    FILE_CREATED: { file_id },
    FILE_VERSION_ADDED: version(file_id, { version_number: 2 }),
    FILE_MODIFIED: version(deleted),
    TOMBSTONE_CREATED: { entity_type: 'folder', entity_id: folder_id },
    FILE_DELETED: { file_id },
    TOMBSTONE_REMOVED: file(deleted),
    FOLDER_CREATED: { folder_id },
    FOLDER_DELETED: { folder_id },
    KEY_ENVELOPE_ADDED: { file_id, ...keyFor(device.id) },
    FOLDER_KEY_ENVELOPE_ADDED: { folder_id, ...keyFor(device.id) },
    FILE_SHARD_MANIFEST: { file_id, version_number: 1, shard_hashes: ['x'], signature: '' },
    CONFLICT_RESOLVED: { file_id },
    ACTIVITY_LOGGED: { ...activity, file_id },
    FILE_SHARD_STORED: notice,
  };
  t.strictSame(Object.keys(cases), Object.keys(EVENT_PAYLOADS));
  for (const [type, payload] of [
    ...Object.entries(cases),
    ['FILE_CREATED', { file_id: 'own', parent_folder_id: folder_id }],
  ])
    t.strictSame(await node.batch([node.event(type, payload)]), { applied_event_ids: [] }, type);
  for (const tables of [
    { file_version: [version(file_id)] },
    { folder: [{ folder_id }] },
    { tombstone: [{ ...file(file_id), deleted_at: activity.created_at }] },
  ])
    t.strictSame(await rebuild(node, tables), ['validation_error'], Object.keys(tables)[0]);
  t.ok(await device.file(ownFile));
});

t.test('routes', async (t) => {
  const key = device.fields.device_public_key;
  const recovery = new Signer();
  const recovery_public_key = recovery.key.toString('base64');
  const asVictim = {
    email: device.email,
    password: PASSWORD,
    device_id: victimDevice,
    device_public_key: key,
  };
  const call = (route, body) => () => device.call(route, body);
  const own = (route, status = 200, body = undefined) => ({ [route]: [status, call(route, body)] });
  const cases = {
    ...Object.assign(
      {},
      ...[...LISTS, '/envelopes/export', '/auth/session', '/health'].map((path) =>
        own(`GET ${path}`),
      ),
    ),
    ...own('POST /auth/register', 409, { ...asVictim, email: 'new@example.org' }),
    ...own('POST /auth/login', 409, asVictim),
    ...own('PUT /account/recovery', 200, {
      recovery_public_key,
      current_password: PASSWORD,
      email: victim.device.email,
    }),
    ...own('POST /auth/recovery/challenge', 401, { email: victim.device.email }),
    'POST /auth/recovery': [
      401,
      async () => {
        const { nonce } = await device.ask('POST /auth/recovery/challenge', {
          email: device.email,
        });
        return device.call('POST /auth/recovery', {
          ...new Device(site).fields,
          email: victim.device.email,
          nonce,
          signature: recovery.sign(nonce),
        });
      },
    ],
    ...own('POST /devices/register', 409, { device_id: victimDevice, public_key: key }),
    ...own('POST /nodes/register', 409, { node_id: victimNode, public_key: victimNode }),
    'PATCH /devices/:id': [404, call(`PATCH /devices/${victimDevice}`, { name: 'x' })],
    'PATCH /nodes/:id': [404, call(`PATCH /nodes/${victimNode}`, { name: 'x' })],
    'DELETE /devices/:id': [404, call(`DELETE /devices/${victimDevice}`)],
    'DELETE /nodes/:id': [404, call(`DELETE /nodes/${victimNode}`)],
    'HEAD /health': [
      200,
      () =>
        site
          .open('HEAD /health')
          .end()
          .answered.then(({ statusCode }) => ({ status: statusCode })),
    ],
    'POST /devices/:id/ping': [404, call(`POST /devices/${victimDevice}/ping`)],
    'POST /nodes/:id/ping': [404, call(`POST /nodes/${victimNode}/ping`)],
    ...own('POST /devices/web-push', 503, {
      endpoint: 'e',
      keys: { p256dh: 'p', auth: 'a' },
      device_id: victimDevice,
    }),
    ...own('DELETE /devices/web-push', 200, { endpoint: 'e', device_id: victimDevice }),
    ...own('POST /devices/push-token', 200, { token: 't', device_id: victimDevice }),
    ...own('DELETE /devices/push-token', 200, { device_id: victimDevice }),
    ...own('POST /pairing/codes', 201, { account_id: victim.device.accountId }),
    'POST /pairing/codes/redeem': [
      409,
      async () => victim.node.redeem((await device.ask('POST /pairing/codes')).code),
    ],
    ...own('POST /pairing/sessions', 404, { node_id: victimNode, device_id: device.id }),
    ...own('POST /pairing/sessions/verify', 200, { token: victimNode }),
    'GET /nodes/verify': [200, call(`GET /nodes/verify?node_id=${node.id}`)],
    'POST /buffer/upload': [404, () => device.upload(file_id, node, buffered)],
    'GET /buffer/fetch': [403, () => node.fetch(notice)],
    'GET /shards/:object_id': [404, () => device.download(buffered)],
    'GET /node/shards/:object_id': [404, () => node.get(`/node/shards/${stored.hash}`)],
    'GET /envelopes': [200, call(`GET /envelopes?file_id=${file_id}`)],
    'POST /tombstones/:entity_type/:entity_id/restore': [
      204,
      call(`POST /tombstones/file/${deleted}/restore`),
    ],
    'DELETE /tombstones/:entity_type/:entity_id': [404, call(`DELETE /tombstones/file/${deleted}`)],
    'POST /files/:file_id/conflicts/resolve': [
      200,
      call(`POST /files/${file_id}/conflicts/resolve`),
    ],
    ...own('POST /rebuild', 202, { node_id: victimNode }),
    ...own('POST /auth/logout-all', 200, { account_id: victim.device.accountId }),
    ...own('POST /auth/password', 200, {
      email: victim.device.email,
      current_password: PASSWORD,
      new_password: 'a new password',
    }),
    ...own('POST /auth/logout', 200, { device_id: victimDevice }),
  };
  t.strictSame(Object.keys(cases).sort(), Object.keys(ROUTES).sort());
  t.has(await device.upload(ownFile, victim.node, buffered), { status: 404 });
  for (const [route, [status, send]] of Object.entries(cases)) {
    const response = await send();
    t.strictSame([response.status, leaks(response.body)], [status, false], route);
  }

  const open = /\/health|\/auth\/(register|login|logout$|recovery)|redeem|verify/;
  for (const route of Object.keys(ROUTES).filter((each) => !open.test(each)))
    t.has(
      await site.call(route.replace(/:\w+/g, 'x')),
      { status: 401 },
      `${route}, for a stranger`,
    );
});

t.test('the other account has noticed nothing', async (t) => {
  t.strictSame(await victimsView(), before);
  victim.node.stream(request_id, stored.bytes);
  t.strictSame((await readAll(await download.answered)).bytes, stored.bytes);
  t.strictSame(await sendSnapshot(victim.node, { end: snapshot.end }), []);
});
