// What each transport costs the daemon, beside nginx taking the same connections in front of it.
import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import {
  BINARY,
  execute,
  inProject,
  launch,
  scratch,
  startBinary,
} from '../test/support/binary.js';
import { selfSigned } from '../test/support/certificate.js';
import { findProgram } from '../test/support/needs.js';
import { withTeardown } from '../test/support/script.js';
import { startTunnel } from '../test/support/tunnel.js';
import { until } from '../test/support/wait.js';
import { freePort } from '../test/support/wire.js';
import { UNCAPPED, accepting } from './subjects.js';
import { iperf } from './tunnel.js';

const STREAM_MODULE = '/usr/lib/nginx/modules/ngx_stream_module.so';
export const hasNginx = Boolean(findProgram('nginx')) && existsSync(STREAM_MODULE);

const tlsSettings = ({ cert, key }) => ({ tls_cert_file: cert, tls_key_file: key });

function nginxConfig(transport, port, relayRoute, { cert, key }) {
  // The relay sees each peer's own loopback address, so that its quotas stay on and are not reached.
  const bind = 'proxy_bind $remote_addr;';
  const main = `load_module ${STREAM_MODULE}; daemon off; master_process off; pid pid;
    events { worker_connections 8192; }`;
  if (transport === 'tcp')
    return `${main} stream { server { listen 127.0.0.1:${port}; ${bind} proxy_pass ${relayRoute}; } }`;
  const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map(
    (name) => `${name}_temp_path ${name};`,
  );
  return `${main} http {
    access_log off; ${temporary.join(' ')}
    server {
      listen 127.0.0.1:${port} ${transport === 'wss' ? 'ssl' : ''};
      ssl_protocols TLSv1.3; ssl_certificate ${cert}; ssl_certificate_key ${key};
      location / {
        ${bind} proxy_pass http://${relayRoute}; proxy_http_version 1.1;
        proxy_buffer_size 16k; proxy_buffers 4 16k;
        proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection upgrade;
      }
    }
  }`;
}

/** Each starts what accepts `transport` on `port`, as process `pid`. `tcpRoute` is the relay's own. */
export const FRONTS = {
  daemon: () => async (t, _transport, pair) => {
    const { child, port, route } = await startBinary(t, { ...UNCAPPED, ...tlsSettings(pair) });
    return { pid: child.pid, port, tcpRoute: route };
  },
  nginx: () => async (t, transport, pair) => {
    const [{ route }, port, cwd] = [await startBinary(t, UNCAPPED), await freePort(), scratch(t)];
    writeFileSync(join(cwd, 'nginx.conf'), nginxConfig(transport, port, route, pair));
    const flags = ['-p', cwd, '-c', 'nginx.conf', '-e', 'stderr'];
    const nginx = launch(t, [findProgram('nginx'), ...flags]);
    await until(() => {
      if (nginx.child.exitCode !== null) throw new Error(`nginx did not start: ${nginx.stderr}`);
      return accepting(port);
    });
    return { pid: nginx.child.pid, port, tcpRoute: route };
  },
};

/** Each transport gets new processes, so that none reuses memory that another has freed. */
export async function transports(startFront, t) {
  const pair = await selfSigned(scratch(t));
  const figures = {};
  for (const transport of ['tcp', 'ws', 'wss']) {
    const { code, stdout, stderr } = await withTeardown(async (t) => {
      const { pid, port, tcpRoute } = await startFront(t, transport, pair);
      const args = [`${pid}`, `${transport}://127.0.0.1:${port}`, tcpRoute];
      const env = { NODE_EXTRA_CA_CERTS: pair.cert };
      return execute(process.execPath, [inProject('bench/transport-load.js'), ...args], { env });
    });
    if (code !== 0) throw new Error(`the load over ${transport} failed: ${code} ${stderr}`);
    for (const [key, value] of Object.entries(JSON.parse(stdout))) figures[transport + key] = value;
  }
  return figures;
}

/** A relayed tunnel with both ends on wss://, beside one with both on TCP. */
export async function wssTunnel(_subject, t) {
  const pair = await selfSigned(scratch(t));
  const command = ['env', `NODE_EXTRA_CA_CERTS=${pair.cert}`, BINARY];
  const carriedMBps = (transport) =>
    withTeardown(async (t) => {
      const { port } = await startBinary(t, tlsSettings(pair));
      const relays = [`${transport}://127.0.0.1:${port}`];
      const forward = async (service) =>
        (await startTunnel(t, service, relays, ['--no-direct'], command)).guest.port;
      return (await iperf(forward, t)).forwardedMBps;
    });
  const [tcpTunnelMBps, wssTunnelMBps] = [await carriedMBps('tcp'), await carriedMBps('wss')];
  return { tcpTunnelMBps, wssTunnelMBps, wssToTcp: wssTunnelMBps / tcpTunnelMBps };
}
