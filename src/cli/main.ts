// By default SIGHUP and SIGUSR2 end the process, and SIGUSR1 opens a debugger. They are claimed here,
// before the rest of the program is loaded.
for (const signal of ['SIGHUP', 'SIGUSR1', 'SIGUSR2']) process.on(signal, () => undefined);
await import('./commands.js');
