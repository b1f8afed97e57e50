// Preloaded into the daemon: each SIGUSR2 steps its wall clock, a year ahead and then two back.
const realNow = Date.now;
const stepsMs = [365, -730].map((days) => days * 86_400_000);
let offsetMs = 0;
Date.now = () => realNow() + offsetMs;
process.on('SIGUSR2', () => (offsetMs += stepsMs.shift()));
