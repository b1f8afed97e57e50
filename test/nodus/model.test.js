// Holds batches, cursors and the effects of events to a plain model.
import assert from 'node:assert/strict';
import fc from 'fast-check';
import t from 'tap';
import { newAccount } from './support/peers.js';
import { startOnFakeClock } from './support/relay.js';

class Model {
  state = { files: {}, folders: {}, deleted: {}, log: [], skipped: [], cursors: {} };

  /** Returns false if the event fails. */
  #apply({ files, folders, deleted }, { type, payload, origin_id }) {
    const { file_id, folder_id, encrypted_name = null } = payload;
    const file = files[file_id];
    if (type === 'FILE_CREATED' || type === 'FILE_MODIFIED') {
      if (deleted[file_id] || payload.version_number === 0) return false;
      files[file_id] ??= { name: null, preferred: null, versions: {}, keys: {}, stored: {} };
      if (type === 'FILE_CREATED') files[file_id].name = encrypted_name;
      else this.#addVersion(files[file_id].versions, payload);
    } else if (type === 'KEY_ENVELOPE_ADDED') {
      if (!file) return false;
      file.keys[payload.recipient_id] = payload.encrypted_key;
    } else if (type === 'CONFLICT_RESOLVED' && file) {
      for (const each of Object.values(file.versions))
        if (each.status === 'flagged') each.status = 'resolved';
      if (file.versions[payload.keep_version]) file.preferred = payload.keep_version;
    } else if (type === 'FILE_SHARD_STORED' && file?.versions[payload.version_number]) {
      file.stored[payload.version_number] = origin_id;
    } else if (type === 'FOLDER_CREATED' && !deleted[folder_id]) {
      folders[folder_id] = encrypted_name;
    } else if (type.endsWith('_DELETED')) {
      deleted[file_id ?? folder_id] = true;
    } else if (type === 'TOMBSTONE_REMOVED') {
      delete deleted[payload.entity_id];
    }
    return true;
  }

  #addVersion(versions, { version_number: number, version_hash: hash, parent_version_id: parent }) {
    const children = Object.entries(versions).filter(
      ([, each]) => parent !== null && each.parent === parent,
    );
    const isFork = children.some(([other]) => Number(other) !== number);
    if (isFork) for (const [, child] of children) child.status = 'flagged';
    const occupant = versions[number];
    if (!occupant) {
      versions[number] = { hash, parent, status: isFork ? 'flagged' : 'none' };
    } else if (occupant.hash !== hash || occupant.parent !== parent) {
      versions[Math.max(...Object.keys(versions)) + 1] = { hash, parent, status: 'flagged' };
      occupant.status = 'flagged';
    }
  }

  #breach(sender, isNode, events) {
    let previous = this.state.cursors[sender];
    for (const { origin_id, type, origin_sequence } of events) {
      if (origin_id !== sender) return 'origin_mismatch';
      if (type === 'FILE_SHARD_STORED' && !isNode) return 'event_type_not_allowed';
      if (origin_sequence <= previous && !isNode) return 'sequence_regression';
      previous = origin_sequence;
    }
    return undefined;
  }

  /** Returns the ack. */
  batch(sender, isNode, events) {
    const { cursors } = this.state;
    const refuse = (reason) => ({
      applied_event_ids: [],
      ok: false,
      reason,
      last_origin_sequence: cursors[sender],
    });
    const breach = this.#breach(sender, isNode, events);
    if (breach) return isNode ? { applied_event_ids: [] } : refuse(breach);

    const next = structuredClone(this.state);
    const applied_event_ids = [];
    for (const event of events) {
      const isKnown = [...next.log, ...(isNode ? next.skipped : [])].includes(event.event_id);
      const isBehind = event.origin_sequence <= next.cursors[sender];
      if (isKnown || this.#apply(next, event)) {
        if (!isKnown) next.log.push(event.event_id);
        if (!isKnown && isBehind) next.cursors[sender]++;
        applied_event_ids.push(event.event_id);
      } else if (isNode) next.skipped.push(event.event_id);
      else return refuse('rejected');
      next.cursors[sender] = Math.max(next.cursors[sender], event.origin_sequence);
    }
    this.state = next;
    return isNode
      ? { applied_event_ids }
      : { applied_event_ids, ok: true, last_origin_sequence: next.cursors[sender] };
  }
}

const number = fc.integer({ min: 1, max: 3 });
const text = fc.constantFrom('x', 'y');
const [file_id, folder_id] = [fc.constantFrom('file 1', 'file 2'), fc.constant('folder')];
const shaped = (weight, type, fields) => ({
  weight,
  arbitrary: fc.record({ type: fc.constant(type), payload: fc.record(fields) }),
});
const rarely = (usual, rare) => fc.oneof({ weight: 20, arbitrary: fc.constant(usual) }, rare);
const change = fc.oneof(
  shaped(2, 'FILE_CREATED', { file_id, encrypted_name: fc.option(text) }),
  shaped(9, 'FILE_MODIFIED', {
    file_id,
    version_number: fc.oneof(number, rarely(2, fc.constant(0))),
    version_hash: text,
    shard_count: number,
    parent_version_id: fc.option(number),
  }),
  shaped(1, 'FILE_DELETED', { file_id }),
  shaped(2, 'TOMBSTONE_REMOVED', { entity_id: file_id }),
  shaped(1, 'FOLDER_CREATED', { folder_id, encrypted_name: text }),
  shaped(1, 'FOLDER_DELETED', { folder_id }),
  shaped(2, 'KEY_ENVELOPE_ADDED', {
    file_id,
    recipient_id: text,
    recipient_kind: fc.constant('node'),
    encrypted_key: text,
  }),
  shaped(2, 'CONFLICT_RESOLVED', { file_id, keep_version: fc.option(number) }),
  shaped(1, 'FILE_SHARD_STORED', {
    file_id,
    version_number: number,
    shard_index: fc.constant(0),
    hash: fc.constant('ab'.repeat(32)),
  }),
);
const step = fc.record({
  change,
  gap: rarely(1, fc.integer({ min: -3, max: 3 })),
  id: fc.nat(150),
  isForged: rarely(false, fc.boolean()),
});
const batches = fc.array(
  fc.record({ isNode: fc.boolean(), steps: fc.array(step, { maxLength: 4 }) }),
  { minLength: 8, maxLength: 20 },
);

/** What the relay shows of the ids that start with `prefix`, in the model's shape. */
async function shown(device, prefix) {
  const list = async (path, key) =>
    (await device.ask(`GET ${path}`)).filter((row) => row[key].startsWith(prefix));
  const by = (rows, key, value) => Object.fromEntries(rows.map((row) => [row[key], value(row)]));
  const { file_envelopes } = await device.ask('GET /envelopes/export');
  return {
    files: by(await list('/files', 'file_id'), 'file_id', (row) => ({
      name: row.encrypted_name,
      preferred: row.preferred_version,
      versions: by(row.versions, 'version_number', (each) => [
        each.version_hash,
        each.conflict_status,
      ]),
      keys: by(
        file_envelopes.filter((key) => key.file_id === row.file_id),
        'recipient_id',
        (key) => key.encrypted_key,
      ),
      stored: by(row.locations, 'version_number', (location) => location.node_id),
    })),
    folders: by(await list('/folders', 'folder_id'), 'folder_id', (row) => row.encrypted_name),
    deleted: by(await list('/tombstones', 'entity_id'), 'entity_id', () => true),
  };
}

function expected({ files, folders, deleted }) {
  const map = (table, change) =>
    Object.fromEntries(
      Object.entries(table).flatMap(([id, row]) => (deleted[id] ? [] : [[id, change(row)]])),
    );
  const withoutParents = (file) => ({
    ...file,
    versions: map(file.versions, ({ hash, status }) => [hash, status]),
  });
  return { files: map(files, withoutParents), folders: map(folders, (name) => name), deleted };
}

t.test('acks, the catalog and the log agree with the model', async (t) => {
  const { site, device, node } = await newAccount(await startOnFakeClock(t));
  let runs = 0;
  const property = fc.asyncProperty(batches, async (script) => {
    const [model, prefix] = [new Model(), `run ${runs++}: `];
    site.clock.skip(5000);
    await node.sync();
    node.sequence = Math.max(node.sequence, 1000 * runs);
    await node.commit(['FOLDER_CREATED', { folder_id: 'start' }]);
    await node.sync();
    model.state.cursors = {
      [device.id]: (await device.batch([])).last_origin_sequence,
      [node.id]: node.sequence,
    };
    for (const { isNode, steps } of script) {
      const sender = isNode ? node : device;
      let origin_sequence = model.state.cursors[sender.id];
      const events = steps.map(({ change: { type, payload }, gap, id, isForged }) => ({
        event_id: prefix + id,
        origin_id: isForged ? 'another' : sender.id,
        origin_sequence: (origin_sequence += gap),
        type,
        payload: JSON.parse(JSON.stringify(payload).replace(/"(file \d|folder)"/, `"${prefix}$1"`)),
      }));
      assert.deepEqual(await sender.batch(events), model.batch(sender.id, isNode, events));
    }
    assert.deepEqual(await shown(device, prefix), expected(model.state));
    assert.deepEqual(
      (await node.sync()).map(({ event_id }) => event_id),
      model.state.log,
    );
    device.socket.inbox = [];
  });
  await t.resolves(fc.assert(property, { seed: 20300115, numRuns: 150 }));
});
