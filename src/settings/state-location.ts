import { parse, resolve } from 'node:path';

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
