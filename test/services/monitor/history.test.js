import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { History } from '#dist/services/monitor/history.js';
import { circuitBetween } from '../../support/admin.js';
import { inProject } from '../../support/binary.js';
import { startMonitored } from '../../support/monitor.js';

const START_MS = Date.parse('2030-01-01');
const MINUTE_MS = 60_000;

t.test('format 1 opens, and each span sums its own steps within a bounded size', async (t) => {
  const history = History.decode(
    readFileSync(inProject('test/services/monitor/history-format-1.json'), 'utf8'),
  );
  const add = (minute) =>
    history.add(START_MS + minute * MINUTE_MS, { bytes: 1, circuits: 0, refusals: 0 });
  const bytes = (span, minutes) =>
    history.steps(span, START_MS, START_MS + minutes * MINUTE_MS).map((step) => step.bytes);
  for (const minute of [0.5, 2, 31, 1440]) add(minute);
  t.strictSame(bytes('hour', 3), [1501, 0, 1]);
  t.strictSame(bytes('day', 60), [1502, 1]);
  t.strictSame(bytes('period', 2880), [1503, 1]);
  for (let minute = 0; minute < 200_000; minute += 7) add(minute);
  t.ok(history.encode().length < 10_000);
});

t.test('the charts outlive a restart, and a damaged file costs only them', async (t) => {
  const first = await startMonitored(t);
  await circuitBetween(first, '127.0.0.2', '127.0.0.3', { bytes: 3e6 });
  first.hangUp();
  await first.stop();
  const second = await startMonitored(t, {}, { dir: first.dir });
  for (const span of ['hour', 'day'])
    t.match(
      await (await second.get(`/?span=${span}`)).text(),
      new RegExp(`Traffic: 3.2\\d? MB in the last ${span}`),
    );
  await second.stop();

  writeFileSync(
    join(first.dir, 'nodera-rendezvous-identity.history.json'),
    '{"version":1,"hour":[7]}',
  );
  const third = await startMonitored(t, {}, { dir: first.dir });
  await third.logged('history is skipped');
  t.match(await (await third.get('/?span=nonsense')).text(), 'Traffic: 0 B in the last hour');
});
