import { Writable } from 'node:stream';
import t from 'tap';
import { MAX_LOG_BACKLOG_BYTES, createLog } from '#dist/util/log.js';
import { RateLimitedLog } from '#dist/util/rate-limited-log.js';
import { FakeClock } from '../support/fake-clock.js';
import { memoryLog } from '../support/in-process.js';
import { until } from '../support/wait.js';

t.test('the first event of each reason is logged at once, and repeats once a minute', async (t) => {
  const clock = new FakeClock();
  const { log, lines } = memoryLog();
  const limited = new RateLimitedLog(clock, log);
  for (let i = 0; i < 1000; i++) limited.write('info', 'refused', 'quota');
  limited.write('info', 'refused', 'malformed');
  clock.advance(120_000);
  limited.write('info', 'refused', 'quota');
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
