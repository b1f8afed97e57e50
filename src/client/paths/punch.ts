// TCP hole punching: both peers dial each other at once, from ports that a relay has seen.
import type { Conn } from '../../net/transport/conn.js';
import { pause } from '../../util/clock.js';
import { dial, type Network } from '../relay/connection.js';
import type { Mapping } from '../relay/observe.js';

/** A punch dials from the port of an open connection, which Node cannot do on Windows. */
export const CAN_SHARE_PORT = process.platform !== 'win32';
const REFUSED_RETRY_MS = 50;
const MAX_TRIES = 10;

/** Dials the other party's mapped address from this end's mapping, until it opens or `limitMs` has passed. */
export async function punch(
  network: Network,
  { connection, local }: Mapping,
  { party, route }: { readonly party: string; readonly route: string },
  limitMs: number,
  signal?: AbortSignal,
): Promise<Conn> {
  const { clock } = network;
  const supplier = { party, use: 'punch', relayIp: connection.conn.remote.host } as const;
  const from = { supplier, signal, localAddress: local.host, localPort: local.port };
  const endMs = clock.monotonicMs() + limitMs;
  for (let tries = 1; ; tries++) {
    try {
      return await dial(network, route, { ...from, timeoutMs: endMs - clock.monotonicMs() });
    } catch (error) {
      // Some NATs answer a SYN that comes too early with a reset.
      await pause(clock, REFUSED_RETRY_MS, signal);
      if (signal?.aborted || tries === MAX_TRIES || clock.monotonicMs() >= endMs) throw error;
    }
  }
}
