import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { BINARY, execute, scratch, startBinary, writeConfig } from '../support/binary.js';
import { startMonitored } from '../support/monitor.js';
import { newId, newNamespace } from '../support/records.js';
import { until } from '../support/wait.js';

const USAGE_FILE = 'nodera-rendezvous-identity.usage.json';
const MONTH = new Date().toISOString().slice(0, 7);

async function relay(daemon, bytes) {
  const { host, caller } = await daemon.circuit();
  caller.socket.end(Buffer.alloc(bytes));
  const { length } = await host.rest();
  host.socket.end();
  return length;
}

t.test('the budget holds across a clean stop and a kill', async (t) => {
  const dir = scratch(t);
  const settings = { relay_monthly_bytes: 100_000 };
  const stored = () => JSON.parse(readFileSync(join(dir, USAGE_FILE)));
  const used = async (daemon) => (await daemon.metrics()).budget_used_bytes;
  const first = await startMonitored(t, settings, { dir });
  await relay(first, 50_000);
  await until(async () => (await first.metrics()).connections === 0);
  const atStop = await used(first);
  await first.stop();
  t.ok(atStop > 50_000, 'the frames that set the circuit up count too');
  t.hasStrict(stored(), { version: 1, months: { [MONTH]: atStop } });
  t.equal(statSync(join(dir, USAGE_FILE)).mode & 0o777, 0o600);
  t.notMatch(first.program.stderr, '80%');

  const second = await startMonitored(t, settings, { dir });
  await relay(second, 27_000);
  t.match(await second.logged('80%'), { level: 40 });
  const atKill = await used(second);
  t.ok(atKill > atStop + 27_000);
  await until(() => stored().months[MONTH] === atKill);
  await second.stop('SIGKILL');

  const third = await startMonitored(t, settings, { dir });
  const ns = newNamespace();
  const id = newId();
  const holder = await third.reserve(ns, id);
  const bystander = await third.circuit();
  const { host, caller } = await third.circuit();
  const leftBytes = 100_000 - (await used(third));
  caller.write(Buffer.alloc(50_000));
  const unusedBytes = leftBytes - (await host.rest()).length;
  t.ok(unusedBytes >= 0 && unusedBytes < 2000, `${unusedBytes} bytes went on acks`);
  t.equal((await bystander.host.rest()).length, 0, 'other circuits end');
  t.equal(await holder.next(), undefined, 'holders are freed to go elsewhere');
  t.equal((await third.reserve(ns, id)).grant.reason, 'budget-exhausted');
  t.equal((await (await third.dial(ns, id)).next()).detail, 'budget-exhausted');
  t.equal((await third.discover(ns)).type, 'peers');
  t.match(await third.metrics(), { 'circuit_ends_total{reason="budget-exhausted"}': 2 });
});

t.test('a count in format 1 opens, however it was saved', async (t) => {
  const dir = scratch(t);
  const content = `\ufeff{"version":1,\r\n"months":{"2020-01":9,"${MONTH}":42}}\r\n`;
  writeFileSync(join(dir, USAGE_FILE), content);
  t.equal((await (await startMonitored(t, {}, { dir })).metrics()).budget_used_bytes, 42);
});

t.test('a damaged count refuses the start, and is left alone', async (t) => {
  const cwd = scratch(t);
  const months = (text) => `{"version":1,"months":${text}}`;
  const damaged = [
    '',
    '{"vers',
    'null',
    '{"version":2}',
    months('{}'),
    months('{"2030-01":-1}'),
    months('{"2030-01":"7"}'),
  ];
  for (const content of damaged) {
    writeFileSync(join(cwd, USAGE_FILE), content);
    const result = await execute(BINARY, ['--config', writeConfig(cwd, {})], { cwd });
    t.match(result, { code: 1, stderr: USAGE_FILE });
    t.equal(readFileSync(join(cwd, USAGE_FILE), 'utf8'), content);
  }
});

t.test('either shaper holds a transfer back, and loses none of it', async (t) => {
  for (const key of ['circuit_bytes_per_second', 'relay_bytes_per_second']) {
    const daemon = await startBinary(t, { [key]: 200_000 });
    const startedMs = performance.now();
    t.equal(await relay(daemon, 300_000), 300_000);
    t.ok(performance.now() - startedMs > 1200, key);
  }
});
