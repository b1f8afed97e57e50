// Preloaded into the daemon, with --expose-gc: on SIGUSR2 it prints its heap size and live timers.
process.on('SIGUSR2', () => {
  globalThis.gc();
  const timers = process.getActiveResourcesInfo().filter((kind) => kind === 'Timeout').length;
  console.log(JSON.stringify({ heapBytes: process.memoryUsage().heapUsed, timers }));
});
