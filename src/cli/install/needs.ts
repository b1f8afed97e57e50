// Reads from the config what the service needs that the hardened unit does not give it.
import { resolve } from 'node:path';
import { SCHEMA } from '../../daemon/settings.js';
import { parseEndpoint } from '../../net/endpoint.js';
import { readKeyPair } from '../../net/transport/key-pair.js';
import { environmentLayer, fileLayer } from '../../settings/layers.js';
import { rethrowWithSource } from '../../settings/load.js';
import { CONFIG, SERVICE_DIR, STATE_DIR } from './layout.js';
import { isRoot, serviceCanRead } from './system.js';

export interface TlsFiles {
  readonly cert: string;
  readonly key: string;
}

export interface Needs {
  readonly lowPort: boolean;
  /** The certificate and key, if the service cannot read them itself. */
  readonly tlsToCopy?: TlsFiles | undefined;
}

/**
 * Root reads no key in these folders. The service can write the first two, so a link there could
 * lead to any key on the host. The files in the third exist only while the service runs.
 */
const NEVER_READ = [STATE_DIR, SERVICE_DIR, '/run/credentials'];

export const isLowPort = (port = 0): boolean => port > 0 && port < 1024;

/** Throws a StartError if the pair is unusable, so that the install does not stop a relay that works. */
function toCopy(cert: string, key: string): TlsFiles | undefined {
  if (!cert || !key) return undefined;
  const files = { cert: resolve(STATE_DIR, cert), key: resolve(STATE_DIR, key) };
  const paths = Object.values(files);
  if (paths.some((path) => NEVER_READ.some((dir) => path.startsWith(`${dir}/`)))) return undefined;
  if (isRoot()) readKeyPair(files.cert, files.key);
  return paths.every(serviceCanRead) ? undefined : files;
}

/** Reads only the keys that matter here, since the rest may need credentials that a stopped service lacks. */
export function needsOfConfig(env: NodeJS.ProcessEnv): Needs {
  const layers = [fileLayer(SCHEMA, CONFIG), environmentLayer(SCHEMA, env)];
  const given = new Map(layers.flatMap(({ values }) => [...values]));
  const textOf = (key: string): string => [given.get(key)?.raw].flat().join(',').trim();
  const addresses = Object.keys(SCHEMA.table)
    .filter((key) => key.endsWith('bind_addr'))
    .flatMap((key) => textOf(key).split(','));
  const lowPort = addresses.some((address) => isLowPort(parseEndpoint(address)?.port));
  try {
    return { lowPort, tlsToCopy: toCopy(textOf('tls_cert_file'), textOf('tls_key_file')) };
  } catch (error) {
    return rethrowWithSource(error, (key) => given.get(key)?.source ?? CONFIG);
  }
}
