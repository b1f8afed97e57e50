// Tries a downloaded release before it replaces the running one.
import { execFile, spawn } from 'node:child_process';
import { rmSync } from 'node:fs';
import { mkdtemp } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { ENV_PREFIX } from '../../version.js';

const TRIAL = { timeout: 20_000, killSignal: 'SIGKILL' } as const;

async function run(file: string, args: readonly string[], failure: string): Promise<string> {
  try {
    return (await promisify(execFile)(process.execPath, [file, ...args], TRIAL)).stdout;
  } catch (cause) {
    const { stderr = '' } = cause as { stderr?: string };
    throw new Error(`${failure}: ${stderr.trim().slice(-300)}`, { cause });
  }
}

export async function versionOf(file: string): Promise<string> {
  const printed = await run(file, ['--version'], 'the release does not start');
  const version = /^nodera-rendezvous (\d+\.\d+\.\d+)\n$/.exec(printed)?.[1];
  if (!version) throw new Error('the release does not print a version');
  return version;
}

export const isOlder = (version: string, than: string): boolean =>
  version.localeCompare(than, 'en', { numeric: true }) < 0;

/** The release must accept this daemon's settings, and must start serving in an empty folder. */
export async function tryOut(file: string, ownArgs: readonly string[]): Promise<void> {
  await run(file, [...ownArgs, '--check-config'], 'the release refuses the settings');
  const cwd = await mkdtemp(join(tmpdir(), 'nodera-trial-'));
  const env = Object.fromEntries(
    Object.entries(process.env).filter(([name]) => !name.startsWith(ENV_PREFIX)),
  );
  const child = spawn(process.execPath, [file, '--bind', '127.0.0.1:0'], {
    ...TRIAL,
    cwd,
    env,
    stdio: ['ignore', 'pipe', 'ignore'],
  });
  const cleanUp = (): void => {
    child.kill('SIGKILL');
    rmSync(cwd, { recursive: true, force: true, maxRetries: 3 });
  };
  process.on('exit', cleanUp);
  try {
    let printed = '';
    child.on('error', () => child.stdout.destroy());
    for await (const chunk of child.stdout) {
      if ((printed += String(chunk)).includes('listening on ')) return;
    }
    throw new Error('the release does not start serving');
  } finally {
    process.off('exit', cleanUp);
    cleanUp();
  }
}
