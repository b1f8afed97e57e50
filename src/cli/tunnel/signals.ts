import { isatty } from 'node:tty';

/** Resolves at a signal to stop. A hang-up is one only if there is a terminal or a parent to lose, so that nohup works. */
export function onStop(endsWithParent: boolean): Promise<void> {
  const mindsHangUp = endsWithParent || [0, 1, 2].some((descriptor) => isatty(descriptor));
  return new Promise((resolve) => {
    for (const signal of ['SIGINT', 'SIGTERM', ...(mindsHangUp ? ['SIGHUP'] : [])])
      process.on(signal, () => resolve());
  });
}
