import { cpSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { scratch } from '../support/binary.js';
import { MISHAPS, contentsOf, databaseIn, spoilPagesWith, tryStart } from './support/operator.js';
import { fileIds } from './support/outcomes.js';
import { newAccount } from './support/peers.js';
import { startNodus, startOnFakeClock } from './support/relay.js';

const REFUSAL = { hasStarted: false, code: 1, stderr: /^nodus-relay: .*\brestore\b.*\n$/ };

t.test('an unusable database beside shards refuses the start, and nothing is lost', async (t) => {
  const { site, device, node } = await newAccount(await startNodus(t));
  await device.buffer(await device.addFile(), node);
  await site.program.stop();
  for (const [name, spoil] of Object.entries(MISHAPS)) {
    const dataDir = join(scratch(t), 'data');
    cpSync(site.dataDir, dataDir, { recursive: true });
    spoil(dataDir);
    const before = contentsOf(dataDir);
    t.match(await tryStart(t, ['--data-dir', dataDir]), REFUSAL, name);
    t.strictSame(contentsOf(dataDir), before, `${name}: the files are as they were`);
  }
});

t.test(
  'with no shards, a damaged database refuses the start, and an empty one is new',
  async (t) => {
    const { dataDir, program } = await startNodus(t);
    await program.stop();
    MISHAPS.overwritten(dataDir);
    t.match(await tryStart(t, ['--data-dir', dataDir]), REFUSAL);
    MISHAPS.empty(dataDir);
    t.has(await tryStart(t, ['--data-dir', dataDir]), { hasStarted: true });
  },
);

t.test('after a clean stop, relay.db alone holds all the data', async (t) => {
  const { site, device, node } = await newAccount(await startNodus(t));
  await device.addFile('a');
  await site.program.stop();
  const dataDir = join(scratch(t), 'data');
  cpSync(databaseIn(site.dataDir), databaseIn(dataDir));
  device.site = node.site = await startNodus(t, {}, { dataDir });
  t.strictSame(await fileIds(device), ['a']);
  t.has(await node.prove(), { status: 'ok' });
});

t.test(
  'a corrupt page that is met later makes /health 503, and no write clears that',
  async (t) => {
    const { site, device } = await newAccount(await startOnFakeClock(t));
    const activity = {
      activity_id: '1',
      kind: 'move',
      outcome: 'complete',
      detail: 'on a bad page',
    };
    await device.commit(['ACTIVITY_LOGGED', { ...activity, created_at: '2030-01-01T00:00:00Z' }]);
    // The page must be in the file and out of the cache, as most of a large database is.
    site.context.db.exec('PRAGMA wal_checkpoint; PRAGMA shrink_memory');
    t.equal(await device.status('GET /health'), 200);

    spoilPagesWith(site.dataDir, activity.detail);
    await t.rejects(device.ask('GET /activities'));
    t.has(await site.call('GET /health'), { status: 503, body: { status: 'degraded' } });
    await device.ask('POST /pairing/codes');
    site.clock.advance(5000);
    t.equal(await device.status('GET /health'), 503);
  },
);
