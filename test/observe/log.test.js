import { Writable } from 'node:stream';
import t from 'tap';
import { Activity } from '#dist/observe/activity.js';
import { MAX_LOG_BACKLOG_BYTES, createLog } from '#dist/observe/log.js';
import { FakeClock } from '../support/fake-clock.js';
import { memoryLog } from '../support/in-process.js';
import { until } from '../support/wait.js';

t.test('the first event of each reason is logged at once, and repeats once a minute', async (t) => {
  const [clock, { log, lines }] = [new FakeClock(), memoryLog()];
  const activity = new Activity(clock, log);
  for (let i = 0; i < 1000; i++) activity.refused('quota', '192.0.2.1');
  activity.refused('malformed', '192.0.2.1');
  clock.advance(120_000);
  activity.refused('quota', '192.0.2.1');
  await until(() => lines.length >= 4);
  t.strictSame(
    lines.map(({ reason, repeats }) => [reason, repeats]),
    [
      ['quota', undefined],
      ['malformed', undefined],
      ['quota', 999],
      ['quota', undefined],
    ],
  );
  t.notMatch(JSON.stringify(lines), '192.0.2.1');
});

t.test('a stalled output holds a bounded backlog, and is told what it missed', async (t) => {
  let [stalled, last] = [];
  const output = new Writable({
    write(line, _encoding, done) {
      last = JSON.parse(line);
      if (stalled) setImmediate(done);
      else stalled = done;
    },
  });
  const log = createLog('info', output);
  for (let i = 0; i < 2000; i++) log.info('x'.repeat(1000));
  t.ok(output.writableLength < MAX_LOG_BACKLOG_BYTES + 2000);
  stalled();
  t.ok(await until(() => last.lines > 900));
});
