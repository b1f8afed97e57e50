// Preloaded into the daemon while coverage is measured: SIGQUIT ends it at once, and saves that.
process.on('SIGQUIT', () => process.exit());
