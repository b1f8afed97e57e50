/** Stands in for tap's `t` in a plain script: `run` undoes what `work` set up, however it ends. */
export async function withTeardown(work) {
  const steps = [];
  try {
    return await work({ teardown: (step) => steps.unshift(step) });
  } finally {
    for (const step of steps) await step();
  }
}

/** The n-th of a million stand-in hosts on loopback. */
export const loopbackHost = (n) =>
  `127.${64 + ((n >> 14) % 64)}.${(n >> 7) % 128}.${1 + (n % 128)}`;

/** A seeded generator: `random(n)` is a whole number below n. */
export function seeded(seed) {
  let state = seed || 1;
  return (below) => {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    return (state >>> 0) % below;
  };
}
