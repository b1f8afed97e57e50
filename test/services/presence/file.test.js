import { existsSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { decodeFile, encodeEntry, encodeHeader } from '#dist/services/presence/file-format.js';
import { PresenceFile, loadPresence } from '#dist/services/presence/file.js';
import { PresenceTable } from '#dist/services/presence/table.js';
import { scratch } from '../../support/binary.js';
import { Problems } from '#dist/util/problems.js';
import { FakeClock } from '../../support/fake-clock.js';
import { memoryLog } from '../../support/in-process.js';
import { newPresenceId, signedPost, startWithPresence } from '../../support/presence.js';
import { sleep, until } from '../../support/wait.js';

const FILE = 'nodera-rendezvous-identity.presence.bin';
const record = (exp) => ({ blob: 'blob', exp, writtenAtMs: 5, owner: 'o'.repeat(32) });
const stored = (path) => (existsSync(path) && decodeFile(readFileSync(path))) || [];

t.test('format 1 reads as it was first written', async (t) => {
  const body = `${'11'.repeat(32)}${'6f'.repeat(32)}00000000000000090000000000000005626c6f62`;
  const file = Buffer.from(`4e52504400010000000100000054${body}0cb1be31`, 'hex');
  t.strictSame(decodeFile(file), [['11'.repeat(32), record(9)]]);
});

t.test('a torn append is no damage; anything else wrong is', async (t) => {
  const entry = encodeEntry([newPresenceId(), record(9)]);
  const file = Buffer.concat([encodeHeader(1), entry, entry]);
  const whole = file.length - entry.length;
  for (const length of [whole, whole + 2, file.length - 1])
    t.equal(decodeFile(file.subarray(0, length)).length, 1);
  for (const length of [0, 10, whole - 1]) t.equal(decodeFile(file.subarray(0, length)), undefined);
  for (const at of [0, 5, 50, file.length - 1])
    t.equal(decodeFile(Buffer.from(file).fill(~file[at], at, at + 1)), undefined);
});

t.test(
  'a large table is appended to, and its expired records leave at the next rewrite',
  async (t) => {
    const clock = new FakeClock(0);
    const path = join(scratch(t), FILE);
    const { log } = memoryLog();
    const table = new PresenceTable(clock, { max_presence_records: 9999 });
    const file = new PresenceFile(clock, table, path, new Problems(log));
    async function nextSaveHolds(count) {
      clock.advance(5000);
      await until(() => stored(path).length === count);
      await sleep(100);
    }
    for (let i = 0; i < 2000; i++) table.put(newPresenceId(), record(600));
    const brief = newPresenceId();
    table.put(brief, record(7));
    await nextSaveHolds(2001);
    table.put(newPresenceId(), record(600));
    await nextSaveHolds(2002);
    clock.advance(5000);
    await sleep(100);
    await nextSaveHolds(2001);
    t.notOk(readFileSync(path).includes(Buffer.from(brief, 'hex')));

    await file.stop();
    const reloaded = new PresenceTable(clock, { max_presence_records: 1 });
    await loadPresence(reloaded, path, log);
    t.strictSame(reloaded.ids(), table.ids(), 'all of it opens, even under a lower limit');
  },
);

t.test('records outlive a kill, in a private file', async (t) => {
  const first = await startWithPresence(t);
  const post = signedPost();
  const path = join(first.dir, FILE);
  await first.post(post);
  await until(() => stored(path).length === 1);
  await first.stop('SIGKILL');
  t.equal(statSync(path).mode & 0o777, 0o600);
  const second = await startWithPresence(t, {}, { dir: first.dir });
  t.strictSame([await second.lookUp(post.id), await second.post(post)], [post.blob, 'ok']);
});

t.test('a damaged file is set aside, with a warning', async (t) => {
  const dir = scratch(t);
  writeFileSync(join(dir, FILE), 'not a presence file');
  const daemon = await startWithPresence(t, {}, { dir });
  t.match(await daemon.logged('set aside'), { level: 40 });
  t.equal(readFileSync(join(dir, `${FILE}.damaged`), 'utf8'), 'not a presence file');
  t.equal(await daemon.post(signedPost()), 'ok');
});
