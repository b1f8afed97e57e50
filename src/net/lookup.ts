// Resolves names through the system. Concurrent lookups of a name share one query, and if that is slow,
// the name's previous answer is used.
import { ADDRCONFIG } from 'node:dns';
import { lookup } from 'node:dns/promises';
import { isIP } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';

export type Resolver = (name: string) => Promise<string[]>;

const PATIENCE_MS = 250;
const MAX_REMEMBERED = 256;

/** As in Node's own `connect`. On Windows, ADDRCONFIG hides localhost from a machine that is offline. */
export const HINTS = process.platform === 'win32' ? 0 : ADDRCONFIG;

export const systemResolver: Resolver = async (name) =>
  (await lookup(name, { all: true, hints: HINTS })).map(({ address }) => address);

let resolver = systemResolver;
const pending = new Map<string, Promise<string[]>>();
const lastAnswers = new Map<string, string[]>();

export function setResolver(replacement: Resolver): void {
  resolver = replacement;
}

export async function addressesOf(host: string): Promise<string[]> {
  if (isIP(host)) return [host];
  const last = lastAnswers.get(host);
  const fresh = pending.get(host) ?? ask(host).finally(() => pending.delete(host));
  pending.set(host, fresh);
  return last ? Promise.race([fresh, sleep(PATIENCE_MS, last, { ref: false })]) : fresh;
}

async function ask(name: string): Promise<string[]> {
  try {
    const addresses = await resolver(name);
    if (lastAnswers.size >= MAX_REMEMBERED) lastAnswers.clear();
    lastAnswers.set(name, addresses);
    return addresses;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ENOTFOUND') lastAnswers.delete(name);
    throw error;
  }
}
