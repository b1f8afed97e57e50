import type { DaemonStatus } from '../admin/protocol.js';
import type { DrainReason, Host, Service } from '../services/service.js';
import { waitUntil } from '../util/clock.js';
import { ignore } from '../util/errors.js';
import { encodeMessage } from '../wire/messages.js';

/** Peers get this long to read their last bytes, because exiting sooner could reset the sockets. */
const LAST_READS_MS = 3000;

/** Returns the notice for reserved peers, and whether it names any other relay. */
export function drainNotice(
  host: Host,
  services: Service[],
  reason: DrainReason | 'operator',
  deadlineMs: number,
) {
  const record = host.ownRecord.sign('draining', deadlineMs);
  const entries = services.flatMap((service) => service.replacements?.() ?? []);
  const packet = encodeMessage('drainNotice', { ...record, entries, reason });
  return { packet, namesOthers: entries.length > 0 };
}

/** Puts a drain's reason and deadline into the daemon's status. */
export function drainSummary(): Service {
  let stopping: DaemonStatus['stopping'] = null;
  return {
    drain(reason, deadlineMs) {
      stopping = { reason, until: new Date(deadlineMs).toISOString() };
    },
    summarise: () => ({ stopping }),
    stop: ignore,
  };
}

/** Tells reserved peers, and waits for circuits to end. Those that outlast `graceMs` are cut. */
export async function drain(host: Host, services: Service[], reason: DrainReason, graceMs: number) {
  const { clock, log, relay, server } = host;
  const { circuits } = relay;
  const deadlineMs = clock.wallMs() + graceMs;
  log.info({ reason, circuits: circuits.size, graceMs }, 'draining');
  const notice = drainNotice(host, services, reason, deadlineMs);
  relay.drain(notice.packet);
  for (const service of services) service.drain?.(reason, deadlineMs);

  // If there is no other relay, keep reserved peers connected: each refused retry doubles a Java peer's
  // back-off.
  if (notice.namesOthers) relay.closeHolders();
  await waitUntil(clock, graceMs, () => {
    if (services.some((service) => service.hasStandIn?.())) {
      // A Java caller tries its next relay only when the connection fails.
      server.listeners.close();
      relay.closeHolders();
    }
    return circuits.size === 0;
  });
  circuits.endAll('drain-timeout');
  const isFlushed = (): boolean => circuits.openLegs === 0 && server.memory.heapBytes === 0;
  await waitUntil(clock, LAST_READS_MS, isFlushed);
}
