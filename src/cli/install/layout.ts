// The paths and initial contents of an installed relay's files. The systemd unit names the same paths.
import { readFileSync } from 'node:fs';
import { PROGRAM } from '../../version.js';

export {
  SYSTEM_CONFIG as CONFIG,
  SYSTEM_STATE_DIR as STATE_DIR,
} from '../../settings/state-location.js';

export const USER = PROGRAM;
export const UNIT_NAME = `${PROGRAM}.service`;
export const UNIT = `/etc/systemd/system/${UNIT_NAME}`;
export const DROP_IN_DIR = `${UNIT}.d`;

/** With self-update the service's user owns this folder, so root must not run anything in it. */
export const SERVICE_DIR = `/opt/${PROGRAM}`;
export const SERVICE_COPY = `${SERVICE_DIR}/${PROGRAM}.mjs`;
/** The command line has a copy of its own, which only root can write. */
export const COMMAND_COPY = `/usr/local/lib/${PROGRAM}.mjs`;
export const COMMAND_LINK = `/usr/local/bin/${PROGRAM}`;

/** The content of some of the project's files, by path. Only the release script defines this. */
declare const EMBEDDED_FILES: Readonly<Record<string, string>> | undefined;

const projectFile = (path: string): string =>
  (typeof EMBEDDED_FILES === 'undefined' ? undefined : EMBEDDED_FILES[path]) ??
  readFileSync(new URL(`../../../${path}`, import.meta.url), 'utf8');

export const UNIT_TEXT = projectFile(`systemd/${UNIT_NAME}`);
export const LOW_PORT_TEXT = projectFile('systemd/low-port.conf');
export const EXAMPLE_TEXT = projectFile(`${PROGRAM}.toml.example`);
