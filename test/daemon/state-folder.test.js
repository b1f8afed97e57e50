import { mkdirSync, readFileSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { BINARY, execute, reload, scratch, startBinary, writeConfig } from '../support/binary.js';
import { startOnFakeClock } from '../support/in-process.js';
import { startMonitored } from '../support/monitor.js';
import { onLinux, unless } from '../support/needs.js';

const CAN_MOUNT = unless(
  (await execute('unshare', ['-rm', 'true'])).code === 0,
  'needs a mount namespace',
);
const after = (mounts) => ['unshare', '-rm', 'sh', '-c', `${mounts} && exec "$@"`, '-', BINARY];
const BUDGET = { relay_monthly_bytes: 400e9 };
const usageOf = (bytes) =>
  JSON.stringify({ version: 1, months: { [new Date().toISOString().slice(0, 7)]: bytes } });

t.test('a second daemon is refused, by process id, however long the path', onLinux, async (t) => {
  const settings = { identity_file: join(scratch(t), 'x'.repeat(120), `${'y'.repeat(120)}.bin`) };
  const first = await startBinary(t, settings);
  first.child.kill('SIGSTOP');
  await t.rejects(startBinary(t, settings), new RegExp(`process ${first.child.pid}, is using`));
  await first.stop('SIGKILL');
  t.equal(await (await startBinary(t, settings)).stop(), 0);
  t.equal(readdirSync(join(settings.identity_file, '..')).length, 1, 'no lock is left');
});

t.test('of daemons that start together, at most one runs', onLinux, async (t) => {
  const settings = { identity_file: join(scratch(t), 'id.bin') };
  const starts = await Promise.allSettled([1, 2].map(() => startOnFakeClock(t, settings)));
  t.strictSame(starts.map(({ status }) => status).sort(), ['fulfilled', 'rejected']);
});

t.test('setting state_dir keeps the count that was beside the identity', async (t) => {
  const dir = scratch(t);
  writeFileSync(join(dir, 'id.usage.json'), usageOf(12_345));
  const daemon = await startMonitored(t, { identity_file: 'id.bin', state_dir: 'a/b' }, { dir });
  t.has(await daemon.metrics(), { budget_used_bytes: 12_345 });
  await daemon.stop();
  t.equal(readFileSync(join(dir, 'a/b/id.usage.json'), 'utf8').trim(), usageOf(12_345));
});

t.test('a read-only folder is a warning, or with a budget a refusal', CAN_MOUNT, async (t) => {
  const dir = scratch(t);
  const settings = { identity_file: 'secrets/id.bin' };
  await (await startBinary(t, settings, { dir })).stop();
  const options = { dir, command: after('mount --bind -o ro secrets secrets') };

  const daemon = await startMonitored(t, settings, options);
  t.match(await daemon.logged('no state can be saved'), { level: 40, cause: /EROFS/ });
  t.match(await (await daemon.get('/')).text(), 'No state can be saved');
  t.match(await reload(daemon, { ...settings, ...BUDGET }), { problems: [/Set state_dir/] });
  t.equal(await daemon.stop(), 0);

  await t.rejects(
    startBinary(t, { ...settings, ...BUDGET }, options),
    /relay_monthly_bytes .+EROFS.+state_dir/,
  );
  const moved = await startBinary(t, { ...settings, ...BUDGET, state_dir: 'state' }, options);
  t.equal(await moved.stop(), 0);
  t.strictSame(
    moved.logs().filter(({ level }) => level > 30),
    [],
  );
});

t.test(
  'with a budget, a count mounted as a single file refuses the start',
  CAN_MOUNT,
  async (t) => {
    const cwd = scratch(t);
    mkdirSync(join(cwd, 'state'));
    writeFileSync(join(cwd, 'state/id.usage.json'), usageOf(1));
    const [command, ...args] = after('mount --bind state/id.usage.json state/id.usage.json');
    const config = writeConfig(cwd, { identity_file: 'state/id.bin', ...BUDGET });
    t.match(await execute(command, [...args, '--config', config], { cwd }), {
      code: 1,
      stderr: /EBUSY/,
    });
  },
);
