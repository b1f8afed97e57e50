// Node runs only two system lookups at a time, cannot cancel one, and waits for them before it exits.
// Its other resolver ignores the hosts file and search domains. So a helper process does the lookups.
import { spawn, type ChildProcess } from 'node:child_process';
import { HINTS, setResolver, systemResolver } from './lookup.js';

const HELPER = `
const dns = require('node:dns');
process.title = 'nodera-lookup';
for (const signal of ['SIGHUP', 'SIGINT', 'SIGUSR1', 'SIGUSR2']) process.on(signal, () => {});
process.on('disconnect', () => process.kill(process.pid, 'SIGKILL'));
process.on('message', (name) => dns.lookup(name, { all: true, hints: ${HINTS} }, (error, found) =>
  process.send({ name, code: error?.code, addresses: found?.map(({ address }) => address) })));`;

/** Node gives half of its threads to lookups. */
const THREADS = 64;

interface Answer {
  readonly name: string;
  readonly code?: string;
  readonly addresses?: string[];
}

/** The helper starts at the first lookup, and ends with this process. */
export function lookUpInHelperProcess(): void {
  const waiting = new Map<string, (answer: Answer) => void>();
  let helper: ChildProcess | undefined;

  function start(): ChildProcess {
    const child = spawn(process.execPath, ['--eval', HELPER], {
      stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
      env: { ...process.env, NODE_OPTIONS: '', UV_THREADPOOL_SIZE: `${THREADS}` },
    });
    const lost = (): void => {
      if (helper !== child) return;
      helper = undefined;
      for (const [name, settle] of waiting) settle({ name, code: 'ECANCELLED' });
    };
    child.on('message', (answer: Answer) => waiting.get(answer.name)?.(answer));
    return child.on('error', lost).on('exit', lost);
  }

  setResolver(async (name) => {
    if (name === 'localhost') return systemResolver(name);
    const { addresses, code } = await new Promise<Answer>((resolve) => {
      waiting.set(name, resolve);
      helper ??= start();
      if (helper.connected) helper.send(name);
    }).finally(() => waiting.delete(name));
    if (addresses) return addresses;
    throw Object.assign(new Error(`cannot look up ${name}: ${code}`), { code });
  });
}
