// Adds to the unit what the config needs, and takes away what it no longer needs.
import { existsSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { ENV_PREFIX } from '../../version.js';
import * as at from './layout.js';
import type { Needs, TlsFiles } from './needs.js';
import { placeFile, when, type Step } from './steps.js';
import { ask } from './system.js';

export const NO_NEEDS: Needs = { lowPort: false };

const TLS_PATHS = [at.TLS_DROP_IN, at.TLS_ENV, at.TLS_UNIT, at.TLS_SCRIPT];
/** Every file that `fitUnit` may write or remove. */
export const FITTED_PATHS = [at.LOW_PORT_DROP_IN, ...TLS_PATHS];

const listed = (heading: string, paths: readonly string[]): string =>
  [heading, ...paths].join('\n    ');

export async function removeFiles(paths: readonly string[]): Promise<void> {
  for (const path of paths) await rm(path, { force: true });
  // This fails, as it should, if other drop-ins are left.
  ask('rmdir', [at.DROP_IN_DIR]);
}

const allowLowPort = (): Step[] => [
  [
    `Write ${at.LOW_PORT_DROP_IN}, which allows a port below 1024`,
    () => placeFile(at.LOW_PORT_DROP_IN, at.LOW_PORT_TEXT, 0o644),
  ],
];

const forbidLowPort = (): Step[] =>
  when(existsSync(at.LOW_PORT_DROP_IN), `Remove ${at.LOW_PORT_DROP_IN}`, () =>
    removeFiles([at.LOW_PORT_DROP_IN]),
  );

/** Both units read these. They override the config, so that the relay reads the copies. */
function tlsVariables({ cert, key }: TlsFiles): string {
  const variables = {
    CERT_SOURCE: cert,
    KEY_SOURCE: key,
    [`${ENV_PREFIX}TLS_CERT_FILE`]: `${at.TLS_COPY_DIR}/cert.pem`,
    [`${ENV_PREFIX}TLS_KEY_FILE`]: `${at.TLS_COPY_DIR}/key.pem`,
  };
  return Object.entries(variables)
    .map(([name, value]) => `${name}="${value.replace(/["\\$`]/g, '\\$&')}"\n`)
    .join('');
}

function copyTls(files: TlsFiles): Step[] {
  const says = `Keep a fresh copy of ${files.cert} and its key in ${at.TLS_COPY_DIR}
  The service cannot read them where they are. For that, write`;
  const write = async (): Promise<void> => {
    await placeFile(at.TLS_SCRIPT, at.TLS_SCRIPT_TEXT, 0o644);
    await placeFile(at.TLS_UNIT, at.TLS_UNIT_TEXT, 0o644);
    await placeFile(at.TLS_ENV, tlsVariables(files), 0o644);
    await placeFile(at.TLS_DROP_IN, at.TLS_DROP_IN_TEXT, 0o644);
  };
  return [[listed(says, TLS_PATHS), write]];
}

/** systemd removes the copies when the unit stops. */
export function stopTlsUnit(): void {
  ask('systemctl', ['stop', at.TLS_UNIT_NAME]);
  ask('systemctl', ['reset-failed', at.TLS_UNIT_NAME]);
}

function stopCopyingTls(): Step[] {
  const paths = TLS_PATHS.filter((path) => existsSync(path));
  return when(paths.length > 0, listed('Stop copying the certificate, and remove', paths), () => {
    stopTlsUnit();
    return removeFiles(paths);
  });
}

/** The steps take effect at the next daemon-reload and restart. */
export const fitUnit = ({ lowPort, tlsToCopy }: Needs): Step[] => [
  ...(lowPort ? allowLowPort() : forbidLowPort()),
  ...(tlsToCopy ? copyTls(tlsToCopy) : stopCopyingTls()),
];
