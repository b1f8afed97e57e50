// Preloaded into nodus-relay. Each SIGUSR2 prints the longest pause of its event loop since the last.
import { monitorEventLoopDelay } from 'node:perf_hooks';

const { now } = Date;
Date.now = () => now() + Number(process.env.CLOCK_AHEAD_MS ?? 0);

const delay = monitorEventLoopDelay({ resolution: 1 });
const { log } = console;
// The checks before the listening line hold up no request.
console.log = (line) => {
  delay.enable();
  log(line);
};
process.on('SIGUSR2', () => {
  log(`pause ${delay.max / 1e6}`);
  delay.reset();
});
