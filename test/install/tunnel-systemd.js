// Follows the tunnel's recipe under real systemd, in a container. It needs what `systemd.js` needs.
// The tests share one container, and each starts from what the one before it left.
import { cpSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { inProject } from '../support/binary.js';
import { until } from '../support/wait.js';
import { bootContainer } from './container.js';
import { buildRelease } from './releases.js';
import { tunnelRecipe } from './tunnel-recipe.js';

const SHARE = 'nodera-share@minecraft';
const JOIN = 'nodera-join@minecraft';
const KEY = '--key /var/lib/nodera-share/minecraft/share.key';
const INVITE_FILE = '/etc/nodera-join/minecraft.invite';
/** Both ends are on one machine, so the guest's ports have to move. */
const JOIN_FLAGS = '--listen 1565 --listen 24454/udp=1454';

/** Each service answers with the address that it was reached from. */
const SERVICES = `
  require('net').createServer((c) => c.on('error', () => {}).end(c.remoteAddress)).listen(25565, '127.0.0.1');
  const udp = require('dgram').createSocket('udp4').bind(24454, '127.0.0.1');
  udp.on('message', (_, from) => udp.send(from.address, from.port, from.address));`;
const ASK_BOTH = `
  setTimeout(() => process.exit(1), 5000);
  require('net').connect(1565, '127.0.0.1').on('data', (overTcp) => {
    const udp = require('dgram').createSocket('udp4');
    udp.on('message', (overUdp) => { console.log(overTcp + ' ' + overUdp); process.exit(); });
    udp.send('', 1454, '127.0.0.1');
  });`;

t.setTimeout(900_000);
const files = await buildRelease(t);
cpSync(inProject('systemd'), join(files, 'systemd'), { recursive: true });
writeFileSync(join(files, 'services.cjs'), SERVICES);
writeFileSync(join(files, 'ask.cjs'), ASK_BOTH);
const { attempt, sh } = await bootContainer(t, files);

const follow = (text) => `umask 077; cd /mnt\n${tunnelRecipe(text)}`;
const property = (unit, name) => sh(`systemctl show --value --property ${name} ${unit}`);
const journal = (unit) => sh(`journalctl --output cat --unit ${unit}`);
const logged = (unit, pattern) => until(async () => pattern.test(await journal(unit)), 60_000, 200);
const ask = () =>
  until(async () => (await attempt('node /mnt/ask.cjs')).stdout.trim(), 60_000, 200);

async function pausesBeforeRestart(t, unit) {
  await until(async () => (await property(unit, 'SubState')) === 'auto-restart', 60_000, 200);
  t.equal(await property(unit, 'RestartUSec'), '30s');
}

t.test('both units start before their relay, and carry TCP and UDP once it is there', async (t) => {
  await sh(`echo 127.0.0.1 relay.example.org >> /etc/hosts; chmod 644 /etc/hosts
    systemd-run node /mnt/services.cjs
    mkdir /etc/nodera-join; echo 'ARGS=${JOIN_FLAGS}' > /etc/nodera-join/minecraft.conf`);
  await sh(follow('/usr/local/bin'));
  const invite = await sh(follow(SHARE));
  await sh(`echo '${invite}' | (${follow(JOIN)})`);
  await logged(SHARE, /waiting for/);
  await logged(JOIN, /waiting for/);

  await sh('systemd-run --working-directory /root nodera-rendezvous');
  const guests = JSON.parse(await sh(`nodera-rendezvous invite list --json ${KEY}`));
  const { address } = guests.find(({ name }) => name === 'ana');
  t.equal(await ask(), `${address} ${address}`);
  t.ok(await logged(SHARE, /guest ana \w+: direct/));
  for (const unit of [SHARE, JOIN]) {
    t.equal(await sh(`systemctl is-enabled ${unit}`), 'enabled');
    t.equal(await property(unit, 'NRestarts'), '0');
  }
});

t.test('they are hardened, and no invite is where another user could read it', async (t) => {
  for (const unit of [SHARE, JOIN]) {
    const report = await sh(`systemd-analyze security ${unit}`);
    const [line, exposure] = /exposure level for \S+ ([\d.]+)/.exec(report);
    t.ok(Number(exposure) <= 1.5, line);
  }
  const shown = await sh(`ps -eww e; systemctl show ${SHARE} ${JOIN}; journalctl --output cat`);
  t.notMatch(shown, 'nodera://');
  const asNobody = 'setpriv --reuid 65534 --regid 65534 --clear-groups';
  t.equal(await sh(`stat -c %a /etc/nodera-join`), '700');
  t.match(await attempt(`${asNobody} nodera-rendezvous invite list ${KEY}`), { stderr: 'EACCES' });
});

t.test(
  'the share stops cleanly, and starts again with the key file that root changed',
  async (t) => {
    await sh(`systemctl stop ${SHARE}`);
    t.equal(await property(SHARE, 'Result'), 'success');
    await sh(`systemctl start ${SHARE}`);
    t.ok(await ask());
  },
);

t.test('a guest whom root removes is shut out, and a new invite lets them in', async (t) => {
  await sh(`nodera-rendezvous invite remove ana ${KEY}`);
  await pausesBeforeRestart(t, JOIN);
  t.equal(await property(JOIN, 'ExecMainStatus'), '1');
  await sh(`nodera-rendezvous invite add bo ${KEY} > ${INVITE_FILE}; systemctl restart ${JOIN}`);
  t.ok(await ask());
  t.ok(await logged(SHARE, /guest bo /));
});

t.test('a wrong flag fails the first start, and causes no tight loop', async (t) => {
  await sh(`echo 'ARGS=25565 --relay relay.example.org --wrong' > /etc/nodera-share/typo.conf`);
  t.equal((await attempt('systemctl start nodera-share@typo')).code, 1);
  await pausesBeforeRestart(t, 'nodera-share@typo');
});
