import { messageOf } from '../../util/errors.js';
import { printable } from '../../util/text.js';

const TIMEOUT_MS = 3000;

/** Takes the relay's URL, with or without its scheme and `/health`. */
export async function healthcheck(given: string): Promise<number> {
  const fault = await ask(given).catch((error: unknown) =>
    messageOf((error as Error).cause ?? error),
  );
  if (fault) console.error(printable(`unhealthy: ${given}: ${fault}`));
  else console.log(`healthy: ${given}`);
  return fault ? 1 : 0;
}

async function ask(given: string): Promise<string | undefined> {
  const url = new URL('/health', given.includes('://') ? given : `http://${given}`);
  const timeout = new AbortController();
  // Unlike AbortSignal.timeout, this timer keeps the process alive until there is an answer.
  setTimeout(() => timeout.abort(new Error('no answer within 3 s')), TIMEOUT_MS);
  const response = await fetch(url, { signal: timeout.signal, redirect: 'manual' });
  const body = (await response.json().catch(() => null)) as {
    status?: unknown;
    services?: unknown;
  } | null;
  if (response.ok && body?.status === 'ok') return undefined;
  return body?.services
    ? JSON.stringify(body.services).slice(0, 200)
    : `the answer is ${response.status}, and not a relay's`;
}
