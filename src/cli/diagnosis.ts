import { ProtocolError, RefusedError } from '../client/index.js';
import { messageOf } from '../util/errors.js';

export type Diagnosis = readonly [cause: string, cure: string];

const FULL: Diagnosis = [
  'the directory is full',
  'raise max_records, max_namespaces or max_records_per_namespace',
];
const NO_NAME: Diagnosis = [
  'the host name does not resolve',
  'check its spelling and its DNS record',
];
const NO_ROUTE: Diagnosis = ['there is no route to that host', 'check the address and the network'];
const BLOCKED: Diagnosis = [
  'this machine does not let the connection out',
  'check its firewall and routes',
];
const NOT_A_RELAY: Diagnosis = [
  'what answers there is not a Nodera relay',
  'use the port of bind_addr, not that of metrics_bind_addr; for a reverse proxy, write wss:// first',
];

const UNTRUSTED_PROXY: Diagnosis = [
  'the relay does not trust the reverse proxy in front of it',
  "add the proxy's address to websocket_proxies, and reload",
];
const NO_UPSTREAM: Diagnosis = [
  'the reverse proxy cannot reach the relay, or the relay does not trust it and hangs up',
  "start the daemon, and check websocket_proxies, and the proxy's port and Upgrade headers",
];

/** Keyed by a refusal's reason or a system error's code. */
const KNOWN = new Map<string, Diagnosis>(
  Object.entries({
    ECONNREFUSED: ['nothing listens on that port', 'start the daemon, and check its bind_addr'],
    ETIMEDOUT: [
      'a firewall drops the packets, or what listens there does not answer',
      "open the TCP port on the host and in the provider's firewall",
    ],
    ENOTFOUND: NO_NAME,
    EAI_AGAIN: NO_NAME,
    EHOSTUNREACH: NO_ROUTE,
    ENETUNREACH: NO_ROUTE,
    EACCES: BLOCKED,
    EPERM: BLOCKED,
    EINVAL: BLOCKED,
    EPROXY: [
      'the proxy cannot be reached, or does not allow this connection',
      "check its URL and credentials; many proxies allow only port 443, which needs the relay's wss:// way",
    ],
    ETLS: [
      'what listens there does not speak TLS, or has no certificate for that name',
      'set tls_cert_file and tls_key_file, or add the name to the reverse proxy',
    ],
    ECERTIFICATE: [
      'the certificate has ended, is for another name, or comes from an authority that is not trusted here',
      'serve a current full chain for this name; for your own authority, set NODE_EXTRA_CA_CERTS here',
    ],
    EUPGRADE: [
      'a web server or reverse proxy answers there, and does not pass the WebSocket on to a relay',
      "send that path to the relay's port, with the Upgrade and Connection headers; if it serves HTTPS, write wss://",
    ],
    closed: [
      'it hung up without a reason: this address may be denied or over a limit, the budget may be spent, or the port may be another program',
      'look for "refused" in its log',
    ],
    denied: [
      'the relay serves only some networks',
      "give the probe the relay's own --config, or set NODERA_RENDEZVOUS_ALLOWED_NETWORK_IDS",
    ],
    quota: ['this address has spent its quota', 'wait a refresh interval, or raise the quota'],
    'stale-record': ["the relay's clock and this one disagree", 'turn on NTP on both'],
    'too-large': ['max_frame_bytes is too small for a record', 'raise max_frame_bytes'],
    'namespace-full': FULL,
    'namespace-limit': FULL,
    'record-limit': FULL,
    draining: ['the relay is stopping or paused', 'probe again once it has restarted or resumed'],
    'budget-exhausted': [
      "this period's traffic budget is spent",
      'raise relay_monthly_bytes and reload, or wait for the next period',
    ],
  } satisfies Record<string, Diagnosis>),
);

/** `otherwise` is the usual cause for the step that failed, and is used for an unknown error. */
export function diagnose(error: unknown, otherwise: Diagnosis): Diagnosis {
  const { diagnosis, status = 0 } = error as { diagnosis?: Diagnosis; status?: number };
  if (diagnosis) return diagnosis;
  if (error instanceof ProtocolError) return NOT_A_RELAY;
  if (status === 403 && messageOf(error).includes('websocket_proxies')) return UNTRUSTED_PROXY;
  if (status >= 502 && status <= 504) return NO_UPSTREAM;
  const code = error instanceof RefusedError ? error.reason : (error as { code?: string }).code;
  return KNOWN.get(code ?? '') ?? otherwise;
}
