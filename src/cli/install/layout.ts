// The paths and initial contents of an installed relay's files. The systemd units name the same paths.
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
export const LOW_PORT_DROP_IN = `${DROP_IN_DIR}/low-port.conf`;

/** A second unit keeps a copy of a certificate and key that the service cannot read itself. */
export const TLS_UNIT_NAME = `${PROGRAM}-tls.service`;
export const TLS_UNIT = `/etc/systemd/system/${TLS_UNIT_NAME}`;
export const TLS_SCRIPT = `/usr/local/lib/${PROGRAM}-tls.sh`;
export const TLS_DROP_IN = `${DROP_IN_DIR}/tls.conf`;
export const TLS_ENV = `${DROP_IN_DIR}/tls.env`;
export const TLS_COPY_DIR = `/run/${PROGRAM}-tls`;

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
export const TLS_UNIT_TEXT = projectFile(`systemd/${TLS_UNIT_NAME}`);
export const TLS_SCRIPT_TEXT = projectFile(`systemd/${PROGRAM}-tls.sh`);
export const TLS_DROP_IN_TEXT = projectFile('systemd/tls.conf');
export const EXAMPLE_TEXT = projectFile(`${PROGRAM}.toml.example`);
