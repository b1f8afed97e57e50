// Finds the running daemon, and asks it one thing.
import { once } from 'node:events';
import { readFileSync, existsSync, lstatSync, statSync } from 'node:fs';
import { connect } from 'node:net';
import { isAbsolute, join } from 'node:path';
import { json } from 'node:stream/consumers';
import { parse } from 'smol-toml';
import { openSocketFolder } from '../net/unix-socket.js';
import { unquoted } from '../settings/layers.js';
import {
  DEFAULT_IDENTITY_FILE,
  SYSTEM_CONFIG,
  SYSTEM_STATE_DIR,
  locateState,
  type StateSettings,
} from '../settings/state-location.js';
import { StartError, messageOf } from '../util/errors.js';
import { hasWorkingDir } from '../util/files.js';
import { ENV_PREFIX } from '../version.js';
import {
  ADMIN_SOCKET_SUFFIX,
  type AdminReply,
  type AdminRequest,
  type Results,
  type Verb,
} from './protocol.js';

const TIMEOUT_MS = 10_000;
/** A busy daemon drops a wide range's records a few at a time, between its other work. */
const BAN_TIMEOUT_MS = 60_000;
const PERMISSION = "run this as root, or as the daemon's user";

/** Throws a StartError if no daemon answers, or if it refuses. */
export async function ask<V extends Verb>(
  request: AdminRequest<V>,
  config?: string,
): Promise<Results[V]> {
  const settings = readStateSettings(
    config ?? (existsSync(SYSTEM_CONFIG) ? SYSTEM_CONFIG : undefined),
  );
  const tried = new Set<string>();
  let hint = 'If it is running, give its --config, and run this from its working folder';
  const isRelative = !isAbsolute(settings.state_dir || settings.identity_file);
  for (const workingDir of hasWorkingDir() ? ['.', SYSTEM_STATE_DIR] : [SYSTEM_STATE_DIR]) {
    const { dir, name } = locateState(settings, workingDir);
    const file = `${name}.${ADMIN_SOCKET_SUFFIX}`;
    tried.add(join(dir, file));
    try {
      const mayAsk = isRelative && workingDir === '.' ? hasTrustedOwner : () => true;
      const reply = await exchange(dir, file, request, mayAsk);
      if (!reply) {
        hint = `The socket in ${dir} is another user's, so it was not asked. If that is the daemon's user, run this as that user`;
        continue;
      }
      if ('error' in reply) throw new StartError(reply.error);
      return reply.result;
    } catch (error) {
      const { code = '' } = error as NodeJS.ErrnoException;
      if (code === 'EACCES') hint = `Permission was denied: ${PERMISSION}`;
      else if (!['ENOENT', 'ENOTDIR', 'ECONNREFUSED'].includes(code))
        throw new StartError(messageOf(error));
    }
  }
  throw new StartError(`no daemon was found at ${[...tried].join(' or ')}. ${hint}`);
}

/** Anyone can leave a socket, or a link to one, in a working folder such as /tmp. */
function hasTrustedOwner(path: string): boolean {
  // systemd gives the state folder to the service's user.
  const serviceUid = existsSync(SYSTEM_STATE_DIR) ? statSync(SYSTEM_STATE_DIR).uid : undefined;
  const trusted = [0, process.getuid?.(), serviceUid];
  return [lstatSync(path), statSync(path)].every(({ uid }) => trusted.includes(uid));
}

/** Resolves to undefined if `mayAsk` refuses the socket's path. */
async function exchange<V extends Verb>(
  dir: string,
  file: string,
  request: AdminRequest<V>,
  mayAsk: (path: string) => boolean,
): Promise<AdminReply<V> | undefined> {
  const folder = await openSocketFolder(dir);
  const timeoutMs = request.verb === 'ban' ? BAN_TIMEOUT_MS : TIMEOUT_MS;
  const signal = AbortSignal.timeout(timeoutMs);
  try {
    const path = folder.pathOf(file);
    if (!mayAsk(path)) return undefined;
    const socket = connect({ path, signal });
    await once(socket, 'connect');
    return (await json(socket.end(JSON.stringify(request))).catch(() => {
      const fault = signal.aborted ? `did not answer within ${timeoutMs / 1000} s` : 'hung up';
      throw new Error(`the daemon at ${join(dir, file)} ${fault}`);
    })) as AdminReply<V>;
  } finally {
    await folder.close();
  }
}

/** Parses only the two lines that locate the socket, so that `admin` works while the rest of the file is invalid. */
function readStateSettings(config: string | undefined): StateSettings {
  const lines = config === undefined ? [] : readLines(config);
  const read = (key: keyof StateSettings): string => {
    const variable = process.env[ENV_PREFIX + key.toUpperCase()];
    if (variable !== undefined) return unquoted(variable).trim();
    const line = lines.find((each) => new RegExp(`^["']?${key}["']?\\s*=`).test(each));
    try {
      const value = parse(line ?? '')[key];
      return typeof value === 'string' ? value.trim() : '';
    } catch {
      throw new StartError(
        `${key} (${String(config)}) cannot be read, so the daemon cannot be found`,
      );
    }
  };
  return {
    identity_file: read('identity_file') || DEFAULT_IDENTITY_FILE,
    state_dir: read('state_dir'),
  };
}

function readLines(path: string): string[] {
  try {
    return readFileSync(path, 'utf8')
      .split('\n')
      .map((line) => line.trim());
  } catch (error) {
    const isDenied = (error as NodeJS.ErrnoException).code === 'EACCES';
    throw new StartError(`cannot read ${path}: ${isDenied ? PERMISSION : messageOf(error)}`);
  }
}
