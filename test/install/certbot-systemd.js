// Follows the guide's certbot recipe under real systemd, in a container. It needs what `systemd.js`
// needs. The tests share the container, and each starts from what the one before it left.
import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { until } from '../support/wait.js';
import { addCertbot } from './certbot.js';
import { bootContainer } from './container.js';
import { recipe } from './guide.js';
import { buildRelease } from './releases.js';

const NAME = 'nodera-rendezvous';
const HOST = 'relay.example.org';
const CONFIG = `/etc/${NAME}.toml`;
const COPIES = `/run/${NAME}-tls`;
const LIVE = `/etc/letsencrypt/live/${HOST}`;
const TRUST = 'export NODE_EXTRA_CA_CERTS=/root/trusted.pem\n';
const {
  sh: [GET_CERTIFICATE, INSTALL_AND_PROBE],
  toml: [SETTINGS],
} = recipe('Alone, with certbot');

t.setTimeout(900_000);
const files = await buildRelease(t);
await addCertbot(files, HOST);
const { attempt, sh } = await bootContainer(t, files);
await sh(`echo 127.0.0.1 ${HOST} >> /etc/hosts
          cp /mnt/certbot/certbot /usr/local/bin
          cat /mnt/certbot/?/fullchain.pem > /root/trusted.pem
          node /mnt/release/${NAME}-latest.mjs install --route ${HOST}:25601 --budget 400GB
          cp ${CONFIG} /root/first.toml`);

const property = (name) => sh(`systemctl show --value --property ${name} ${NAME}`);
const eventually = (script) => until(async () => (await attempt(script)).code === 0, 30_000, 200);
const fitted = () => sh(`find /etc /run /usr/local -name '${NAME}-tls*' -o -name low-port.conf`);
const isCopying = async () => (await attempt(`pgrep -f '${NAME}-tls[.]sh'`)).code === 0;
const configure = (settings) =>
  sh(
    `grep -Ev '^(bind_addr|advertised_routes)' /root/first.toml > ${CONFIG}; cat >> ${CONFIG} <<'END'\n${settings}\nEND`,
  );

/** Runs a command as the service's user, on the files as the service sees them. */
const asService = async (command) =>
  attempt(`nsenter --mount --target ${await property('MainPID')} \
           setpriv --reuid ${NAME} --regid ${NAME} --clear-groups ${command}`);

const issued = (serial) =>
  new X509Certificate(readFileSync(join(files, `certbot/${serial}/fullchain.pem`))).fingerprint;
const served = () =>
  sh(`${TRUST} node -e 'const socket = tls.connect(443, "${HOST}", () => {
        console.log(socket.getPeerCertificate().fingerprint);
        socket.destroy();
      })'`);

/** Starts an echo service and a tunnel to it, and sends it each line that is added to /root/sent. */
async function openTunnel() {
  const start = (unit, command) =>
    sh(`${TRUST} systemd-run --unit ${unit} -E NODE_EXTRA_CA_CERTS \
        -p StandardOutput=file:/root/${unit} -p StandardError=journal ${command}`);
  await start('echo', `node -e 'net.createServer((s) => s.pipe(s)).listen(7000, "127.0.0.1")'`);
  await start('share', `${NAME} share 127.0.0.1:7000 --no-direct --relay wss://${HOST}`);
  await eventually('grep ^nodera: /root/share');
  await start('join', `${NAME} join "$(grep ^nodera: /root/share)" --no-direct --listen 7001`);
  await eventually('touch /root/sent; grep listening /root/join');
  await start(
    'heard',
    `bash -c 'exec 3<>/dev/tcp/127.0.0.1/7001; tail -f /root/sent >&3 & cat <&3'`,
  );
}
const echoes = (word) =>
  sh(`echo ${word} >> /root/sent`).then(() => eventually(`grep ${word} /root/heard`));
const circuitIds = async () =>
  JSON.parse(await sh(`${NAME} admin circuits --json`)).map(({ id }) => id);

t.test('a certificate that is not there yet stops the install before any change', async (t) => {
  const pid = await property('MainPID');
  await configure(SETTINGS);
  t.match(await attempt(`${NAME} install`), { code: 1, stdout: /^$/, stderr: LIVE });
  t.equal(await property('MainPID'), pid);
});

t.test('the recipe repairs a relay that was restarted too early', async (t) => {
  await sh(GET_CERTIFICATE);
  await sh(`systemctl restart ${NAME}`);
  await until(async () => (await property('SubState')) === 'auto-restart', 30_000, 100);
  t.match(await sh(`${NAME} install --dry-run`), /port below 1024.*copy of \S+fullchain.pem/s);
  t.equal(await fitted(), '');

  const operatorsFiles = () => sh(`cat ${CONFIG}; find /etc/letsencrypt -printf '%p %u:%g %m\n'`);
  const before = await operatorsFiles();
  t.match(await sh(TRUST + INSTALL_AND_PROBE), /^ok +circuit.*25601 and 443.*^ok +circuit/ms);
  t.equal(await served(), issued(1));
  t.equal(await operatorsFiles(), before);
});

t.test('the service gains its own key and one capability, and no more', async (t) => {
  await sh('certbot certonly -d other.example.org');
  t.match(await asService(`cat ${COPIES}/key.pem`), { code: 0, stdout: 'PRIVATE KEY' });
  t.match(await asService('cat /etc/letsencrypt/live/other.example.org/privkey.pem'), {
    stderr: 'Permission denied',
  });
  t.equal(
    await sh(`stat -c '%U:%G %a' ${COPIES} ${COPIES}/key.pem`),
    `root:${NAME} 750\nroot:${NAME} 640`,
  );
  t.equal(await property('CapabilityBoundingSet'), 'cap_net_bind_service');
});

t.test('a renewal is served with no restart, and cuts no circuit', async (t) => {
  await openTunnel();
  await echoes('before');
  const [pid, circuits] = [await property('MainPID'), await circuitIds()];
  await sh(GET_CERTIFICATE);
  await eventually(`cmp ${LIVE}/privkey.pem ${COPIES}/key.pem`);
  // The reload only spares this test the wait for the relay's next look at the files.
  await sh(`${NAME} admin reload`);
  await t.resolves(until(async () => (await served()) === issued(2)));
  await echoes('after');
  t.not(circuits.length, 0);
  t.strictSame(await circuitIds(), circuits);
  t.equal(await property('MainPID'), pid);
  await sh('systemctl stop heard join share echo');
});

t.test('a further install follows the config to other files, however they are named', async (t) => {
  const dir = '/root/a "b" $c %d';
  await sh(`cp -r /mnt/certbot/1 '${dir}'`);
  await configure(SETTINGS.replaceAll(LIVE, dir.replaceAll('"', '\\"')));
  await sh(`${NAME} install`);
  t.equal(await served(), issued(1));
});

t.test('nothing is copied through a link that the service could have made', async (t) => {
  await sh(`ln -s /etc/letsencrypt/live/other.example.org /var/lib/${NAME}/tls`);
  await configure(SETTINGS.replaceAll(LIVE, 'tls'));
  t.match(await sh(`${NAME} install --dry-run`), 'Stop copying the certificate');
});

t.test('what the config no longer needs is taken away', async (t) => {
  await sh(`cp -r /mnt/certbot/1 /etc/relay-tls; chown -R ${NAME} /etc/relay-tls`);
  await configure(SETTINGS.replaceAll(LIVE, '/etc/relay-tls').replace(':443', ':8443'));
  await sh(`${NAME} install`);
  t.equal(await fitted(), '');
  t.equal(await property('CapabilityBoundingSet'), '');
  t.equal(await property('PrivateUsers'), 'yes');
  t.notOk(await isCopying());
});

t.test('uninstall removes all that was fitted', async (t) => {
  await configure(`${SETTINGS}advertised_routes = ["wss://${HOST}", "${HOST}:25601"]`);
  t.match(await sh(`${NAME} install`), `--probe wss://${HOST}`);
  t.match(await fitted(), COPIES);
  t.ok(await isCopying());
  await sh(`${NAME} uninstall`);
  t.equal(await fitted(), '');
  t.notOk(await isCopying());
});
