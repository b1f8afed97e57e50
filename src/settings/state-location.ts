import { parse, resolve } from 'node:path';
import { PROGRAM } from '../version.js';

/** Where an installed relay keeps its config and its state. The systemd unit names the same paths. */
export const SYSTEM_CONFIG = `/etc/${PROGRAM}.toml`;
export const SYSTEM_STATE_DIR = `/var/lib/${PROGRAM}`;
export const DEFAULT_IDENTITY_FILE = 'nodera-rendezvous-identity.bin';

export interface StateSettings {
  readonly identity_file: string;
  readonly state_dir: string;
}

/** State files are named after the identity file, so that two daemons can share a folder. */
export function locateState(settings: StateSettings, workingDir = '.') {
  const { dir: identityDir, name } = parse(resolve(workingDir, settings.identity_file));
  return { dir: resolve(workingDir, settings.state_dir || identityDir), name, identityDir };
}
