// Runs the host's own programs, and asks systemd about the service.
import { spawnSync, type SpawnSyncOptions } from 'node:child_process';
import { existsSync, readFileSync, realpathSync } from 'node:fs';
import { resolve } from 'node:path';
import { parseEnv } from 'node:util';
import { STATE_DIR, TLS_ENV, UNIT_NAME, USER } from './layout.js';

/** After a plain `su`, PATH lacks the folders that hold useradd. */
const env = { ...process.env, PATH: `${process.env.PATH ?? '/usr/bin:/bin'}:/usr/sbin:/sbin` };

/** Returns what the program printed, and throws if it fails. */
export function run(command: string, args: string[], options?: SpawnSyncOptions): string {
  const result = spawnSync(command, args, { env, ...options, encoding: 'utf8' });
  if (result.status === 0) return result.stdout.trim();
  throw new Error(`${command} failed: ${result.error?.message ?? result.stderr.trim()}`);
}

/** Like `run`, but a failure gives empty text. */
export function ask(...call: Parameters<typeof run>): string {
  try {
    return run(...call);
  } catch {
    return '';
  }
}

export const NOBODY = { uid: 65534, gid: 65534 };

export const isRoot = (): boolean => process.getuid?.() === 0;

export const hasSystemd = (): boolean => existsSync('/run/systemd/system');

export const systemctl = (...args: string[]): string => run('systemctl', args);

export const unitProperty = (name: string): string =>
  ask('systemctl', ['show', '--value', '--property', name, UNIT_NAME]);

/** Returns the uid or gid for a name, if it exists. */
export function idOf(database: 'passwd' | 'group', name: string): number | undefined {
  const id = ask('getent', [database, name]).split(':')[2];
  return id === undefined ? undefined : Number(id);
}

/** ProtectHome and PrivateTmp hide these from the service. */
export const isHiddenByUnit = (path: string): boolean =>
  /^\/(root|home|run\/user|tmp|var\/tmp)\//.test(path);

/** Before the service's user exists, nobody stands in for it. */
export function serviceCanRead(path: string): boolean {
  if (!existsSync(path) || [path, realpathSync(path)].some(isHiddenByUnit)) return false;
  const user = { uid: idOf('passwd', USER) ?? NOBODY.uid, gid: idOf('group', USER) ?? NOBODY.gid };
  return spawnSync('test', ['-r', path], { env, cwd: '/', ...(isRoot() && user) }).status === 0;
}

/**
 * Returns the service's environment, since a drop-in may put settings there, especially secrets.
 * The install's own variables are left out, as they hide which certificate the operator named.
 */
export function serviceEnvironment(): NodeJS.ProcessEnv {
  const words = unitProperty('Environment').match(/"(\\.|[^"\\])*"|\S+/g) ?? [];
  const assignments = words.map((word) => {
    const [name = '', ...value] = word.replace(/^"|"$|\\(.)/g, '$1').split('=');
    return [name, value.join('=')] as const;
  });
  const variables = {
    ...parseEnv(ask('systemctl', ['show-environment'])),
    ...Object.fromEntries(assignments),
  };
  for (const [path] of unitProperty('EnvironmentFiles').matchAll(/^.+(?= \(ignore_errors)/gm)) {
    if (path === TLS_ENV) continue;
    try {
      Object.assign(variables, parseEnv(readFileSync(path, 'utf8')));
    } catch {
      // The file may be optional. If it is not, the start fails and the journal says why.
    }
  }
  const withFullPath = ([name, value]: [string, string | undefined]) =>
    [name, name.endsWith('_FILE') && value ? resolve(STATE_DIR, value) : value] as const;
  return Object.fromEntries(Object.entries(variables).map(withFullPath));
}
