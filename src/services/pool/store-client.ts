// Makes connections to Valkey or Redis, and checks that the server is one that a pool can use.
import { readFileSync } from 'node:fs';
import { isIPv6 } from 'node:net';
import { createSecureContext, type SecureContext } from 'node:tls';
import { createClient } from '@redis/client';
import { reachableAddress } from '../../net/transport/dial.js';
import { serverNameOf } from '../../net/endpoint.js';
import { hostOf } from '../../net/http-request.js';
import { StartError, messageOf } from '../../util/errors.js';
import type { Settings } from './settings.js';

const DEFAULT_PORT = 6379;
const DIAL_MS = 3000;
const ACL_RULES =
  '&nodera-rendezvous:* ~nodera-rendezvous:* +publish +subscribe +eval +hmget +hset +set +del +pexpire';

/** The files are read for each connection, so a renewed certificate needs no restart. */
export function secureContextOf(settings: Settings): SecureContext {
  const read = (key: 'pool_tls_ca_file' | 'pool_tls_cert_file' | 'pool_tls_key_file') => {
    try {
      const pem = settings[key] ? readFileSync(settings[key], 'utf8') : undefined;
      if (pem?.includes('-----BEGIN ') === false) throw new Error('it is not in PEM format');
      return pem;
    } catch (error) {
      throw new StartError(`cannot use ${settings[key]}: ${messageOf(error)}`, key);
    }
  };
  const files = {
    ca: read('pool_tls_ca_file'),
    cert: read('pool_tls_cert_file'),
    key: read('pool_tls_key_file'),
  };
  try {
    return createSecureContext(files);
  } catch (error) {
    throw new StartError(
      `the certificate and its key cannot be used: ${messageOf(error)}`,
      'pool_tls_cert_file',
    );
  }
}

/** Resolves to two unconnected clients of the same server: one for commands, and one to subscribe. */
export async function newClients(settings: Settings) {
  const url = new URL(settings.pool_url);
  const host = hostOf(url);
  const address = await reachableAddress({ host, port: Number(url.port || DEFAULT_PORT) }, DIAL_MS);
  url.hostname = isIPv6(address) ? `[${address}]` : address;
  const tls = url.protocol === 'rediss:' && {
    tls: true as const,
    secureContext: secureContextOf(settings),
    ...serverNameOf(host),
  };
  const newClient = () =>
    createClient({
      url: url.href,
      socket: { reconnectStrategy: false, ...tls },
      disableOfflineQueue: true,
      disableClientInfo: true,
      maintNotifications: 'disabled',
      commandOptions: { timeout: 0 },
    });
  return { commands: newClient(), messages: newClient() };
}

export type Clients = Awaited<ReturnType<typeof newClients>>;

/** Rejects replicas, whose PUBLISH reaches no other server, and sharded clusters. HELLO needs no ACL rule. */
export async function checkServer({ commands }: Clients): Promise<void> {
  const { role, mode } = await commands.sendCommand<{ role?: string; mode?: string }>([
    'HELLO',
    '3',
  ]);
  if (role === 'replica') throw new Error('it is a replica, and pool_url must lead to the primary');
  if (mode !== 'cluster') return;
  const info: unknown = await commands.sendCommand(['CLUSTER', 'INFO']).catch(() => '');
  const shards = Number(/cluster_size:(\d+)/.exec(String(info))?.[1]);
  if (shards > 1)
    throw new Error(`it is a sharded cluster (${shards} shards), and a pool needs a single shard`);
}

const CURES: readonly (readonly [RegExp, string])[] = [
  [/'select'/, 'its ACL user needs +select'],
  [/NOPERM|can't (run|access)/, `its ACL user needs ${ACL_RULES}`],
  [/WRONGPASS|NOAUTH/, 'check the user and the password in pool_url'],
  [
    /alert (certificate required|handshake failure|unknown ca|bad cert)/,
    'it wants a client certificate that it trusts, in pool_tls_cert_file',
  ],
  [/self.signed|unable to (verify|get local)/, 'put its authority in pool_tls_ca_file'],
  [/ECONNRESET|wrong version number/, 'check whether pool_url should be redis:// or rediss://'],
];

/** Describes a failure without secrets, and with its cure where that is known. */
export function explain(error: unknown, { pool_url }: Settings): string {
  const password = decodeURIComponent(new URL(pool_url).password);
  // An "unknown command" error quotes the arguments, which may include the password or an id.
  const brief = messageOf(error).replace(/,? with args.*|:\.\.\/deps\/openssl.*/s, '');
  // A very short password is not masked: the gaps left in ordinary words would reveal it.
  const cause = password.length > 3 ? brief.replaceAll(password, '********') : brief;
  const [, cure] = CURES.find(([pattern]) => pattern.test(cause)) ?? [];
  return cure ? `${cause}; ${cure}` : cause;
}
