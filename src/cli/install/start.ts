// Starts the installed service, and finds out whether it works.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Results, Verb } from '../../admin/protocol.js';
import { loadSettings, type Settings } from '../../daemon/settings.js';
import { canonicalIp, isWildcard } from '../../net/address.js';
import { formatEndpoint, requireEndpoint } from '../../net/endpoint.js';
import { inRanges } from '../../net/ranges.js';
import type { Inputs } from '../../settings/load.js';
import { messageOf } from '../../util/errors.js';
import { printable } from '../../util/text.js';
import { probe } from '../probe.js';
import { COMMAND_COPY, UNIT_NAME } from './layout.js';
import { ask, systemctl, unitProperty } from './system.js';

const START_MS = 30_000;
const POLL_MS = 200;

const journal = (...filters: string[]): string =>
  ask('journalctl', ['--quiet', '--no-pager', '--output=cat', ...filters]);

function failure(what: string): Error {
  ask('journalctl', ['--sync']);
  const lines = journal('--unit', UNIT_NAME, '--lines=12').split('\n').map(printable);
  return new Error([`${what}\nThe service's journal ends with:`, ...lines].join('\n  '));
}

/**
 * Restarts the service, and waits for "listening on" in its journal, since an open port may be another program's.
 * If the line never appears but the service stays up, the journal may be off, so that counts as started.
 */
export async function restart(): Promise<void> {
  try {
    systemctl('restart', UNIT_NAME);
  } catch (error) {
    throw failure(messageOf(error));
  }
  const invocation = unitProperty('InvocationID');
  for (const endMs = performance.now() + START_MS; performance.now() < endMs;) {
    await sleep(POLL_MS);
    const listens = journal(`_SYSTEMD_INVOCATION_ID=${invocation}`).includes(': listening on ');
    if (unitProperty('ActiveState') !== 'active' || unitProperty('InvocationID') !== invocation)
      throw failure('the service did not start.');
    if (listens) return;
  }
}

/** The command runs with the service's variables, since they may say where its socket is. */
function admin<V extends Verb>(verb: V, env: NodeJS.ProcessEnv): Results[V] | undefined {
  const json = ask(process.execPath, [COMMAND_COPY, 'admin', verb, '--json'], { env, cwd: '/' });
  return json ? (JSON.parse(json) as Results[V]) : undefined;
}

/** Returns why a healthy relay would refuse a probe from `ip`, or undefined if it would accept it. */
function reasonToRefuse(settings: Settings, ip: string, { env }: Inputs): string | undefined {
  const allowed = settings.allowed_addresses;
  if (allowed.length > 0 && !inRanges(allowed, ip)) return `allowed_addresses leaves out ${ip}`;
  if (inRanges(settings.denied_addresses, ip)) return `denied_addresses holds ${ip}`;
  if (inRanges(settings.proxy_protocol_from, ip)) return `proxy_protocol_from holds ${ip}`;
  const banned = admin('bans', env)?.map(({ range }) => range) ?? [];
  if (inRanges(banned, ip)) return `${ip} is banned`;
  return admin('status', env)?.state === 'budget-exhausted' ? 'its budget is spent' : undefined;
}

export async function probeLocally(inputs: Inputs): Promise<void> {
  const { settings } = loadSettings(inputs);
  const [first = ''] = [settings.bind_addr].flat();
  const bound = requireEndpoint(first);
  const loopback = bound.host.includes(':') ? '::1' : '127.0.0.1';
  const host = isWildcard(bound.host) ? loopback : canonicalIp(bound.host);
  const reason =
    bound.port === 0 ? 'bind_addr names no port' : reasonToRefuse(settings, host, inputs);
  if (reason) console.log(`  The relay runs, but cannot be probed from here: ${reason}.`);
  else if ((await probe(formatEndpoint({ ...bound, host }), inputs)) !== 0)
    throw failure('the service started, but failed the probe.');
}
