// The share and join commands.
import { setTimeout as sleep } from 'node:timers/promises';
import { Identity, RefusedError, StreamError } from '../client/index.js';
import { loadIdentity } from '../daemon/identity-file.js';
import { formatEndpoint, parseEndpoint, type Endpoint } from '../net/endpoint.js';
import { ROUTE_FORMS, isRoute } from '../net/transport/route.js';
import type { Tunnel } from '../tunnel/events.js';
import { TUNNEL_NETWORK, parseInvite } from '../tunnel/invite.js';
import { join } from '../tunnel/join.js';
import { share } from '../tunnel/share.js';
import { systemClock } from '../util/clock.js';
import { StartError, messageOf } from '../util/errors.js';
import { printable } from '../util/text.js';
import { PROGRAM } from '../version.js';
import { parseUuid } from '../wire/ids.js';
import { diagnose } from './diagnosis.js';
import { wayOptionsOf } from './proxy.js';
import { tuneMemory } from './tuning.js';
import { TunnelStatus } from './tunnel-status.js';

/** The other end gets this long to hear that this one is leaving. */
const FAREWELL_MS = 100;
const CLOSE_MS = 2000;

export interface ShareFlags {
  readonly relay: string[];
  readonly key?: string;
  readonly network?: string;
  readonly direct: boolean;
  readonly proxy?: string;
}

export interface JoinFlags {
  readonly listen?: string;
  readonly direct: boolean;
  readonly proxy?: string;
}

export async function shareCommand(
  address: string | undefined,
  flags: ShareFlags,
): Promise<number> {
  if (address === undefined) throw new StartError('share needs the port to share');
  const service = endpointOf(address, 'localhost');
  const relays = flags.relay.flatMap((list) => list.split(',')).filter((relay) => relay.trim());
  const networkId = parseUuid(flags.network ?? TUNNEL_NETWORK);
  if (!service?.port) throw new StartError(`${address} is not a port, or host:port`);
  if (relays.length === 0 || !relays.every(isRoute))
    throw new StartError(`--relay takes ${ROUTE_FORMS}, as in relay.example.org`);
  if (!networkId) throw new StartError('--network takes a UUID');
  const ways = wayOptionsOf(flags.proxy);
  const identity = flags.key === undefined ? Identity.generate() : await loadIdentity(flags.key);

  const status = new TunnelStatus('guest');
  const tunnel = await share(
    { clock: systemClock, service, relays, networkId, identity, direct: flags.direct, ways },
    status,
  ).catch(explained(`cannot share through ${relays.join(' or ')}`));
  console.log(tunnel.invite);
  status.notice(
    `sharing ${formatEndpoint(service)} with whoever runs: ${PROGRAM} join <the invite>`,
  );
  return runUntilSignalled(tunnel, status);
}

export async function joinCommand(text: string, flags: JoinFlags): Promise<number> {
  const invite = parseInvite(text);
  const listen =
    flags.listen === undefined ? { host: '127.0.0.1' } : endpointOf(flags.listen, '127.0.0.1');
  if (!listen) throw new StartError('--listen takes a port, or host:port');
  const ways = wayOptionsOf(flags.proxy);

  const status = new TunnelStatus('host');
  const tunnel = await join(
    { clock: systemClock, invite, listen, direct: flags.direct, ways },
    status,
  ).catch(explained(`cannot reach the host through ${invite.relays.join(' or ')}`));
  status.print(process.stdout, `${PROGRAM}: listening on ${formatEndpoint(tunnel.address)}`);
  return runUntilSignalled(tunnel, status);
}

const endpointOf = (text: string, defaultHost: string): Endpoint | undefined =>
  parseEndpoint(/^\s*:?\d+\s*$/.test(text) ? `${defaultHost}:${text.replace(/\D/g, '')}` : text);

const explained =
  (what: string) =>
  (error: unknown): never => {
    if (error instanceof StartError)
      throw new StartError(`${error.message}; choose another port with --listen`);
    const { causes } = error as { causes?: string[] };
    if (causes) throw new StartError([`${what}:`, ...causes.map(printable)].join('\n  '));
    throw new StartError(`${what}: ${printable(causeOf(error))}`);
  };

function causeOf(error: unknown): string {
  const reason = error instanceof RefusedError && error.reason;
  if (reason === 'no-reservation') return 'it is not sharing, or has restarted with a new invite';
  if (reason === 'denied')
    return 'the relay serves only some networks: give share one of them with --network';
  if (error instanceof StreamError) return error.message;
  const [cause] = diagnose(error, ['', '']);
  return cause ? `${cause} (${messageOf(error)})` : messageOf(error);
}

async function runUntilSignalled(tunnel: Tunnel, status: TunnelStatus): Promise<number> {
  tuneMemory();
  await new Promise((resolve) =>
    process.on('SIGINT', resolve).on('SIGTERM', resolve).on('SIGHUP', resolve),
  );
  status.stop();
  await Promise.all([Promise.race([tunnel.close(), sleep(CLOSE_MS)]), sleep(FAREWELL_MS)]);
  return 0;
}
