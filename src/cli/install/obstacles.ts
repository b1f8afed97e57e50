// Read-only checks of whether this host can be installed on. Each message says how to fix the problem.
import { existsSync, realpathSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { SINGLE_FILE } from '../../version.js';
import { COMMAND_LINK, SERVICE_DIR } from './layout.js';
import { NOBODY, ask, hasSystemd, isHiddenByUnit, isRoot } from './system.js';

const GET_NODE = 'install Node 20.19, or 22.12 or newer, for the whole system';

export const hostObstacles = (): string[] => [
  ...(isRoot() ? [] : ['this needs root: run it with sudo']),
  ...(hasSystemd() ? [] : ['this host does not run systemd']),
];

export function fileObstacles(): string[] {
  if (!SINGLE_FILE)
    return ['only the single file can be installed: make it with "npm run release", and run that'];
  return dirname(SINGLE_FILE) === SERVICE_DIR && statSync(SERVICE_DIR).uid !== 0
    ? [`the service can rewrite this file, so root must not run it: use ${COMMAND_LINK}`]
    : [];
}

/** The unit runs the first `node` on its own PATH, which need not be the one that runs this. */
export function nodeObstacles({ PATH = '' }: NodeJS.ProcessEnv): string[] {
  if (!hasSystemd()) return [];
  const node = PATH.split(':')
    .map((dir) => join(dir, 'node'))
    .find((path) => existsSync(path));
  if (!node) return [`there is no node on systemd's PATH, ${PATH}: ${GET_NODE}`];
  const real = realpathSync(node);
  if (isHiddenByUnit(real))
    return [`${node} is really ${real}, which the unit hides from the service: ${GET_NODE}`];
  const version = ask(node, ['--version'], { cwd: '/', ...(isRoot() && NOBODY) });
  if (!version) return [`${node} cannot be run by an ordinary user: ${GET_NODE}`];
  const [major = 0, minor = 0] = version.slice(1).split('.').map(Number);
  const isNewEnough = major > 22 || (major === 22 && minor >= 12) || (major === 20 && minor >= 19);
  return isNewEnough ? [] : [`${node} is ${version}, which is too old: ${GET_NODE}`];
}
