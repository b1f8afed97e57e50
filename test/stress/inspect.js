// Preloaded into the daemon, with --expose-gc: on SIGUSR2 it prints its heap size and live timers.
import { RateLimitedLog } from '#dist/util/rate-limited-log.js';

// A log keeps a timer for each kind of event of the last minute. Which rare kinds occur is chance,
// so those timers are ended before the count.
const logs = new Set();
const { write } = RateLimitedLog.prototype;
RateLimitedLog.prototype.write = function (...line) {
  logs.add(this);
  write.apply(this, line);
};

process.on('SIGUSR2', () => {
  // The first flush logs the counts of repeats, which starts their timers again.
  for (const log of [...logs, ...logs]) log.flush();
  globalThis.gc();
  const timers = process.getActiveResourcesInfo().filter((kind) => kind === 'Timeout').length;
  console.log(JSON.stringify({ heapBytes: process.memoryUsage().heapUsed, timers }));
});
