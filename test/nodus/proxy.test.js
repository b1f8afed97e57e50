// Runs the guide's "One origin" as it is written, with only ports, names and certificate paths changed.
import '../support/no-proxy.js';
import { readFileSync } from 'node:fs';
import { parse } from 'smol-toml';
import t from 'tap';
import { ROUTES } from '#dist/nodus/routes/index.js';
import { execute, inProject, scratch } from '../support/binary.js';
import { CHROMIUM, openBrowser } from '../support/browser.js';
import { startCaddy } from '../support/caddy.js';
import { selfSigned } from '../support/certificate.js';
import { needs } from '../support/needs.js';
import { startNginx } from '../support/nginx.js';
import { loopbackHost } from '../support/script.js';
import { sleep, until } from '../support/wait.js';
import { freePort } from '../support/wire.js';
import { hashOf, randomShard, version } from './support/data.js';
import { Device, PASSWORD, StorageNode, newAccount } from './support/peers.js';
import { MIB, NODUS, Site, readAll, startNodus } from './support/relay.js';
import { Tab } from './support/tab.js';
import { startWebApp } from './support/web-app.js';

const GUIDE = readFileSync(inProject('docs/nodus.md'), 'utf8');
const [SECTION] = /^## One origin\n.+?(?=^## )/ms.exec(GUIDE);
const blockOf = (language) => new RegExp(`\`\`\`${language}\n(.+?)\`\`\``, 's').exec(SECTION)[1];

const NAME = 'nodus.example.org';
const SHARED_PATHS = ['/auth', '/devices', '/files', '/tombstones'];
const FULL_SHARD = randomShard(32 * MIB + 28);

const PROXIES = {
  nginx(t, { cwd, host, localise }) {
    const block = blockOf('nginx')
      .replace('listen 443', `listen ${host}`)
      .replaceAll(`/etc/letsencrypt/live/${NAME}`, cwd);
    return startNginx(t, cwd, localise(block));
  },
  caddy(t, { cwd, host, localise, cert, key }) {
    const block = blockOf('caddyfile').replace(`${NAME} {`, `${host} {\ntls ${cert} ${key}`);
    return startCaddy(t, cwd, localise(block));
  },
};

/** Starts the relay, the web app and a proxy, and resolves to the site that the proxy serves. */
async function deploy(t, proxyName) {
  const [cwd, port] = [scratch(t), await freePort()];
  const host = `127.0.0.1:${port}`;
  const relay = await startNodus(t, parse(blockOf('toml').replaceAll(NAME, host)));
  const [, relayUrl] = /^export RELAY_URL=(\S+)/m.exec(blockOf('sh'));
  const webAppPort = await startWebApp(t, relayUrl.replace(':8080', `:${relay.port}`));
  const ports = { 8080: relay.port, 3000: webAppPort };
  const localise = (block) => block.replace(/(?<=:)(8080|3000)\b/g, (given) => ports[given]);
  const { cert, key } = await selfSigned(cwd);
  const proxy = PROXIES[proxyName](t, { cwd, host, localise, cert, key });
  const site = new Site(t, port, { ca: readFileSync(cert) });
  await until(() => {
    if (proxy.child.exitCode !== null) throw new Error(`it did not start: ${proxy.stderr}`);
    return site.call('GET /health').catch(() => false);
  });
  return Object.assign(site, { cert });
}

/** Opens the web app in Chromium, and registers there. */
async function registerInBrowser(t, site) {
  const browser = await openBrowser(t);
  const device = new Device(site);
  const credentials = { email: device.email, password: PASSWORD, ...device.fields };
  const tab = await Tab.open(browser, `${site.url}/auth`);
  t.has(await tab.post('/api/auth/register', credentials), { status: 201 });
  return { tab, device, credentials };
}

let requestsSent = 0;

/** Each request has its own address, so that none is limited. Only the relay answers in JSON. */
async function whoAnswers(site, route, headers) {
  const request = site.open(route, { headers, from: loopbackHost(10_000 + requestsSent++) });
  const response = (await request.end().answered).resume();
  if (response.headers['content-type'] === 'application/json') return 'relay';
  return response.statusCode === 200 ? 'web app' : `the proxy, with ${response.statusCode}`;
}

async function routesThatMissTheRelay(site, headers) {
  const missed = [];
  for (const route of Object.keys(ROUTES))
    if ((await whoAnswers(site, route.replace(/:\w+/g, 'id'), headers)) !== 'relay')
      missed.push(route);
  return missed.sort();
}

/** Reads 4 kB a second for `seconds`, and then the rest at once. */
async function readSlowly(response, seconds) {
  const start = [];
  for (let second = 0; second < seconds; second++) {
    await sleep(1000);
    start.push(response.read(4000) ?? Buffer.alloc(0));
  }
  return Buffer.concat([...start, (await readAll(response)).bytes]);
}

// The slow downloads take over a minute each, so the other tests run beside them.
t.jobs = 3;
t.setTimeout(180_000);

for (const proxy of Object.keys(PROXIES))
  t.test(
    `${proxy}: a download at 4 kB/s outlasts a timeout of one minute`,
    needs(proxy, 'openssl'),
    async (t) => {
      const { site, device, node } = await newAccount(await deploy(t, proxy));
      const { hash } = await device.buffer(await device.addFile(), node, FULL_SHARD);
      const request = site.open(`GET /shards/${hash}`, { headers: device.auth });
      const bytes = await readSlowly(await request.end().answered, 75);
      t.equal(bytes.length, FULL_SHARD.bytes.length);
      t.ok(bytes.equals(FULL_SHARD.bytes));
    },
  );

for (const proxy of Object.keys(PROXIES)) {
  const withProxy = needs(proxy, 'openssl');
  const withBrowser = needs(proxy, 'openssl', CHROMIUM);

  t.test(`${proxy}: a browser logs in, syncs, uploads and downloads`, withBrowser, async (t) => {
    const site = await deploy(t, proxy);
    const { tab, device, credentials } = await registerInBrowser(t, site);
    await tab.post('/api/auth/logout');
    t.equal(await tab.connect(), 4001, 'without the cookie it is not admitted');
    t.has(await tab.post('/api/auth/login', credentials), { status: 200 });
    t.equal(await tab.connect(), 'admitted');

    const node = new StorageNode(site);
    await node.redeem((await tab.post('/api/pairing/codes')).body.code);
    await node.connect();
    const event = device.event('FILE_VERSION_ADDED', version('file'));
    t.strictSame((await tab.batch([event])).applied_event_ids, [event.event_id]);

    // This is over nginx's default limit for a body.
    const shard = randomShard(2 * MIB);
    const headers = device.uploadHeaders('file', node, shard);
    t.has(await tab.post('/api/buffer/upload', shard.bytes, headers), { status: 201 });
    await node.store(await node.socket.next('pending_notify'));
    const [bytes] = await Promise.all([
      tab.download(`/api/shard/${shard.hash}`),
      node.serve(shard.bytes),
    ]);
    t.equal(hashOf(bytes), shard.hash);

    for (const path of SHARED_PATHS) t.equal(await tab.visit(path), site.url + path);
  });

  t.test(`${proxy}: a browser comes back with its new cookie`, withBrowser, async (t) => {
    const { tab } = await registerInBrowser(t, await deploy(t, proxy));
    const change = { current_password: PASSWORD, new_password: 'another long password' };
    t.equal(await tab.connect(), 'admitted');
    for (const [path, body] of [['/api/auth/logout-all'], ['/api/auth/password', change]]) {
      t.has(await tab.post(path, body), { status: 200 }, path);
      t.equal(await tab.closeCode(), 1012);
      t.equal(await tab.connect(), 'admitted');
    }
  });

  t.test(`${proxy}: a page of another origin cannot use the login`, withBrowser, async (t) => {
    const site = await deploy(t, proxy);
    const { tab } = await registerInBrowser(t, site);
    const socketUrl = `${site.url.replace('https', 'wss')}/ws`;
    t.equal(await tab.connect(socketUrl), 'admitted');

    // Another port is another origin but the same site, so the browser does send the cookie.
    const other = await deploy(t, proxy);
    await tab.visit(other.url);
    t.equal(await tab.connect(socketUrl), 1006, 'the upgrade is refused');
    t.equal(await tab.submit(`${site.url}/auth/logout`), 403);

    await tab.visit(site.url);
    t.equal(await tab.connect(socketUrl), 'admitted');
  });

  t.test(`${proxy}: every route reaches the relay, and pages do not`, withProxy, async (t) => {
    const site = await deploy(t, proxy);
    const phones = [
      { 'x-nodus-client': 'mobile' },
      { authorization: 'Bearer token' },
      { authorization: 'bearer token' },
      { 'x-nodus-client': 'mobile', authorization: 'Bearer token' },
    ];
    for (const headers of phones) {
      t.strictSame(await routesThatMissTheRelay(site, headers), [], JSON.stringify(headers));
      for (const path of SHARED_PATHS)
        t.equal(await whoAnswers(site, `GET ${path}?a=b`, headers), 'relay', path);
      t.equal(await whoAnswers(site, 'GET /settings', headers), 'web app');
    }
    t.strictSame(
      await routesThatMissTheRelay(site, {}),
      ['GET /devices', 'GET /files', 'GET /tombstones'],
      'a node, which sends neither header, misses only those that are pages too',
    );
    t.equal(await whoAnswers(site, 'HEAD /health'), 'relay');

    const pages = ['/', '/activity', '/pair', '/files/', '/files?a=b', '/_next/static/files/a.js'];
    for (const path of [...SHARED_PATHS, ...pages])
      t.equal(await whoAnswers(site, `GET ${path}`), 'web app', path);
    t.equal(await whoAnswers(site, 'GET /files', { authorization: 'Basic YTpi' }), 'web app');
  });

  t.test(`${proxy}: a node pairs, proves itself and moves full shards`, withProxy, async (t) => {
    const { device, node } = await newAccount(await deploy(t, proxy));
    const shard = await device.buffer(await device.addFile(), node, FULL_SHARD);
    t.ok((await node.get(`/node/shards/${shard.hash}`)).bytes.equals(shard.bytes));
    await node.store(await node.socket.next('pending_notify'));
    const [{ bytes }] = await Promise.all([device.download(shard), node.serve(shard.bytes)]);
    t.ok(bytes.equals(shard.bytes));
  });

  t.test(`${proxy}: an escaped id in a path arrives as it was sent`, withProxy, async (t) => {
    const device = new Device(await deploy(t, proxy));
    const device_id = 'a/b?c%d';
    await device.register({ device_id });
    const route = `PATCH /devices/${encodeURIComponent(device_id)}`;
    t.has(await device.ask(route, { name: 'Phone' }), { device_id });
  });

  t.test(`${proxy}: a client is limited by its own address`, withProxy, async (t) => {
    const site = await deploy(t, proxy);
    const ask = async (from, i) => {
      const headers = { 'x-forwarded-for': `192.0.2.${i}` };
      return (await site.call('POST /auth/recovery', {}, { from, headers })).status;
    };
    const statuses = await Promise.all(Array.from({ length: 20 }, (_, i) => ask('127.0.0.2', i)));
    t.ok(statuses.includes(429), 'it cannot choose its address');
    t.equal(await ask('127.0.0.3', 0), 400, 'nor is it limited for another');
  });

  t.test(`${proxy}: the health check passes through the proxy`, withProxy, async (t) => {
    const site = await deploy(t, proxy);
    const [, url] = /`nodus-relay --healthcheck (\S+)`/.exec(SECTION);
    const args = ['--healthcheck', url.replace(NAME, `127.0.0.1:${site.port}`)];
    t.has(await execute(NODUS, args, { env: { NODE_EXTRA_CA_CERTS: site.cert } }), { code: 0 });
  });
}
