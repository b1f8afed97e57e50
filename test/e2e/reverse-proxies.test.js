// Runs the guide's recipe as it is written, with only ports, names and certificate paths changed.
import '../support/no-proxy.js';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { get } from 'node:https';
import { connect } from 'node:net';
import { dirname } from 'node:path';
import { buffer, text } from 'node:stream/consumers';
import { parse } from 'smol-toml';
import t from 'tap';
import { recipe } from '../install/guide.js';
import { adminJson } from '../support/admin.js';
import {
  BINARY,
  execute,
  inProject,
  scratch,
  startBinary,
  writeConfig,
} from '../support/binary.js';
import { caddyAuthority, startCaddy } from '../support/caddy.js';
import { selfSigned } from '../support/certificate.js';
import { needs } from '../support/needs.js';
import { startNginx } from '../support/nginx.js';
import { startJoin, startService, startShare } from '../support/tunnel.js';
import { until } from '../support/wait.js';
import { freePort } from '../support/wire.js';

const RECIPE = recipe('Behind Caddy or nginx');
const NAME = 'relay.example.org';
const OTHER_SITE = 'other.localhost';
const PEER_IP = '127.0.0.7';

/** Each serves the relay as `localhost`, beside another site, and resolves to the authority to trust. */
const PROXIES = {
  async caddy(t, cwd, port, relayPort) {
    const site = RECIPE.caddyfile[0].replace(NAME, `localhost:${port}`).replace('25601', relayPort);
    const other = `${OTHER_SITE}:${port} {\nrespond "another site"\n}`;
    return { proxy: startCaddy(t, cwd, `${other}\n${site}`), authority: caddyAuthority(cwd) };
  },
  async nginx(t, cwd, port, relayPort) {
    const { cert, key } = await selfSigned(cwd, `DNS:localhost,DNS:${OTHER_SITE}`);
    const site = RECIPE.nginx[0]
      .replace('25601', relayPort)
      .replace('listen 443', `listen 127.0.0.1:${port}`)
      .replaceAll(`/etc/letsencrypt/live/${NAME}`, cwd)
      .replace(NAME, 'localhost');
    const other = `server { listen 127.0.0.1:${port} ssl; server_name ${OTHER_SITE};
      ssl_certificate ${cert}; ssl_certificate_key ${key}; return 200 "another site"; }`;
    return { proxy: startNginx(t, cwd, `${other}\n${site}`), authority: cert };
  },
};

async function pageOf(servername, port, authority) {
  const headers = { host: `${servername}:${port}` };
  const ca = readFileSync(authority);
  const [response] = await once(
    get({ host: '127.0.0.1', port, servername, headers, ca }),
    'response',
  );
  return text(response);
}

/** Resolves to a port that leads to the proxy from PEER_IP, so that peers lack the proxy's own address. */
const startGateway = (t, port) =>
  startService(t, (peer) => {
    const onward = connect({ host: '127.0.0.1', port, localAddress: PEER_IP, allowHalfOpen: true });
    peer.on('close', () => onward.destroy());
    peer.pipe(onward.on('error', () => peer.destroy())).pipe(peer);
  });

t.jobs = 2;

for (const [name, startProxy] of Object.entries(PROXIES))
  t.test(`behind ${name}`, needs(name, 'openssl'), async (t) => {
    const [cwd, port] = [scratch(t), await freePort()];
    const daemon = await startBinary(t);
    const { proxy, authority } = await startProxy(t, cwd, port, daemon.port);
    const answers = (site) => pageOf(site, port, authority).then(Boolean, () => false);
    await until(
      async () => {
        if (proxy.child.exitCode !== null) throw new Error(`it did not start: ${proxy.stderr}`);
        return (await answers(OTHER_SITE)) && (await answers('localhost'));
      },
      15_000,
      50,
    );
    const relay = `localhost:${await startGateway(t, port)}`;

    writeConfig(daemon.dir, parse(RECIPE.toml[0]));
    const env = {
      PATH: [inProject('bin'), dirname(process.execPath), process.env.PATH].join(':'),
      NODE_EXTRA_CA_CERTS: authority,
    };
    const commands = RECIPE.sh[0]
      .replace(NAME, relay)
      .replace('reload', `$& --config ${daemon.config}`);
    const probed = await execute('sh', ['-ec', commands], { cwd: daemon.dir, env });
    t.match(probed, { code: 0, stdout: `seen as "${PEER_IP}:0"` }, 'the probe passes');

    const command = ['env', `NODE_EXTRA_CA_CERTS=${authority}`, BINARY];
    const echo = await startService(t, (socket) => socket.pipe(socket));
    const host = await startShare(t, echo, [`wss://${relay}`], ['--no-direct'], command);
    const guest = await startJoin(t, host.invite, ['--no-direct'], command);
    const socket = connect({ host: '127.0.0.1', port: guest.port, allowHalfOpen: true });
    // This is over nginx's default limit for a body.
    const sent = randomBytes(2 * 2 ** 20);
    socket.write(sent.subarray(0, 1));
    await once(socket, 'readable');
    const [circuit] = await adminJson(daemon, 'circuits');
    t.match(circuit, { caller: PEER_IP, host: PEER_IP }, "the relay sees the peers' own address");
    t.equal(await pageOf(OTHER_SITE, port, authority), 'another site');
    t.ok(sent.equals(await buffer(socket.end(sent.subarray(1)))), 'the tunnel carries it all');
  });
