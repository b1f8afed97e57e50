import type { DaemonStatus } from '../../admin/protocol.js';
import type { Refusal } from '../../wire/reasons.js';

const STRAY = 'Usually a port scanner, or a peer of another version. Nothing needs doing.';
const FORGED = 'A peer sent a forged or damaged request. Nothing needs doing.';

const CURES: Record<Refusal, string> = {
  malformed: 'Usually a port scanner. If a balancer sends PROXY headers, set proxy_protocol_from.',
  'old-protocol': 'A peer has another version of the protocol. Its owner must update it.',
  'server-kind': STRAY,
  'unknown-kind': STRAY,
  'too-large': 'Usually a port scanner. If real peers are refused, raise max_frame_bytes.',
  quota:
    'An address asks too often, or traffic is paced. If many peers share one address, raise the per_ip limits.',
  'bad-signature': FORGED,
  'stale-record': 'A clock is wrong. If there are many, turn on NTP on this host.',
  'identity-mismatch': "A peer claimed another's id, or has lost its key. Nothing needs doing.",
  'namespace-full': 'A world is full. Raise max_records_per_namespace.',
  'namespace-limit': 'There are too many worlds. Raise max_namespaces.',
  'record-limit': 'The directory is full. Raise max_records, if there is memory for it.',
  'already-reserved': 'A peer used one connection for two purposes. Nothing needs doing.',
  'no-reservation':
    'A peer called a host that was not here. A few are normal. Behind a balancer, run a pool.',
  'queue-full':
    'Too many calls waited for one host. If it goes on, find the caller with "admin top".',
  'bad-proof': 'A reservation was damaged in memory. Restart the daemon, and report it.',
  draining: 'The relay was paused at the time. Nothing needs doing.',
  'request-timeout':
    'A peer sent half a request. If real peers are slow, raise request_timeout_seconds.',
  'connection-limit':
    'Raise max_connections, or max_connections_per_ip if many peers share one address.',
  'buffer-limit':
    'A peer stopped reading, and its circuit was cut. If it goes on, see "admin top".',
  denied:
    'A ban or an access list applied. See "admin bans", and "admin worlds" for denied networks.',
  'budget-exhausted':
    'The budget was spent. Raise relay_monthly_bytes, or wait for the next period.',
};

/** Says what a refusal means for the operator, and what to do about it. */
export function cureFor(reason: Refusal, state: DaemonStatus['state']): string {
  if (reason !== 'draining') return CURES[reason];
  if (state === 'draining')
    return 'The relay takes no new work while it stops. Nothing needs doing.';
  return state === 'paused' ? 'The relay is paused. "admin resume" ends that.' : CURES.draining;
}
