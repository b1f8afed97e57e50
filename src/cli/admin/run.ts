import { setTimeout as sleep } from 'node:timers/promises';
import { ask } from '../../admin/client.js';
import type { Results, Verb } from '../../admin/protocol.js';
import { StartError } from '../../util/errors.js';
import { printable } from '../../util/text.js';
import { VIEWS } from './views.js';

export interface AdminFlags {
  readonly config?: string;
  readonly json?: true;
  readonly all?: true;
  readonly watch?: true;
  readonly for?: string;
  readonly used?: string;
}

const FIRST_ROWS = 20;
const WATCH_MS = 2000;
const CLEAR_SCREEN = '\x1b[H\x1b[2J';

export async function runVerb(
  verb: Verb,
  target: string | undefined,
  flags: AdminFlags,
): Promise<number> {
  try {
    for (;;) {
      const result = await ask({ verb, target, for: flags.for, used: flags.used }, flags.config);
      const redraws = flags.watch && !flags.json && process.stdout.isTTY;
      const isRead = await print((redraws ? CLEAR_SCREEN : '') + format(verb, result, flags));
      if (
        'needRestart' in result &&
        (result.problems.length + result.needRestart.length > 0 || result.tlsFault)
      )
        return 1;
      if (!flags.watch || !isRead) return 0;
      await sleep(WATCH_MS);
    }
  } catch (error) {
    if (!(error instanceof StartError)) throw error;
    if (flags.json) await print(JSON.stringify({ error: error.message }));
    throw new StartError(printable(error.message));
  }
}

function format<V extends Verb>(verb: V, result: Results[V], { json, all }: AdminFlags): string {
  if (json) return JSON.stringify(result);
  // Strip control characters, since a line may quote text from a tracker.
  return VIEWS[verb](result, all ? Infinity : FIRST_ROWS)
    .map(printable)
    .join('\n');
}

/** Waits for a slow reader, such as a pager. Resolves to false if the reader has gone. */
const print = (text: string): Promise<boolean> =>
  new Promise((resolve) => process.stdout.write(`${text}\n`, (error) => resolve(!error)));
