// TCP hole punching: both peers dial each other at once, from ports that a relay has seen.
import type { Conn } from '../../net/transport/conn.js';
import { pause } from '../../util/clock.js';
import { mayDial } from '../dial-policy.js';
import { dial, type Network } from '../relay/connection.js';
import type { Mapping } from '../relay/observe.js';

/** A punch dials from the port of an open connection, which Node cannot do on Windows. */
export const CAN_SHARE_PORT = process.platform !== 'win32';
const REFUSED_RETRY_MS = 50;

/** Dials `route` from the mapping's port, until it opens or `limitMs` has passed. */
export async function punch(
  network: Network,
  { connection, observed }: Mapping,
  route: string,
  limitMs: number,
  signal?: AbortSignal,
): Promise<Conn> {
  const { clock } = network;
  const { localAddress, localPort } = connection.conn.socket;
  if (!mayDial(route, 'punch', [observed])) throw new Error('the address is not public');
  const endMs = clock.monotonicMs() + limitMs;
  for (let timeoutMs = limitMs; timeoutMs > 0; timeoutMs = endMs - clock.monotonicMs()) {
    try {
      return await dial(network, route, { timeoutMs, localAddress, localPort, signal });
    } catch {
      // Some NATs answer a SYN that comes too early with a reset.
      await pause(clock, REFUSED_RETRY_MS, signal);
      signal?.throwIfAborted();
    }
  }
  throw new Error('the punch did not open');
}
