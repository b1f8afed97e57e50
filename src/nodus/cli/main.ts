// By default SIGHUP and SIGUSR2 end the process, and SIGUSR1 opens a debugger.
for (const signal of ['SIGHUP', 'SIGUSR1', 'SIGUSR2']) process.on(signal, () => undefined);
// SQLite makes its files readable by all.
process.umask(0o077);
await import('./commands.js');
