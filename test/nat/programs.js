// Other people's programs through a tunnel between two homes behind NAT. No namespace has a way out.
// Needs root, iproute2, nftables, socat, Minetest, dnsmasq, dig, iperf3 and OpenSSH.
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { tunnelRecipe } from '../install/tunnel-recipe.js';
import { BINARY, execute, inProject, launch, scratch, startBinary } from '../support/binary.js';
import { findProgram } from '../support/needs.js';
import { startSshd } from '../support/ssh.js';
import { startShare } from '../support/tunnel.js';
import { until } from '../support/wait.js';
import { RELAY_IP, buildNetwork } from './network.js';

const ROUTE = `${RELAY_IP}:25601`;
/** A NAT that randomises ports lets no direct path open. */
const NATS = { direct: 'masquerade', relayed: 'masquerade fully-random' };
const WAIT_MS = 60_000;
/** Debian's client package holds the server too, and installs no service that would start it. */
const MINETEST = '/usr/games/minetest';
const SERVER_SETTINGS = 'server_announce = false\nbind_address = 127.0.0.1\nmg_name = singlenode\n';
const CLIENT_SETTINGS = 'video_driver = null\nenable_sound = false\nenable_shaders = false\n';

const words = (text) => text.split(' ');
const RELAY_SETTINGS = { bind_addr: ROUTE, drain_grace_seconds: 1 };
const startRelay = (t, inside, dir) =>
  startBinary(t, RELAY_SETTINGS, { command: [...inside('relay'), BINARY], dir });

function printed(program, pattern) {
  const all = () => program.stdout + program.stderr;
  return until(() => pattern.exec(all()), WAIT_MS, 50).catch(() => {
    throw new Error(`${pattern} is not in: ${all()}`);
  });
}

/** The guest's programs run in home a, and the services in home b. */
async function shareUdpServices(t, path) {
  const { inside } = await buildNetwork(t, NATS[path], { isLossy: false });
  await startRelay(t, inside);
  const key = ['--key', join(scratch(t), 'share.key')];
  const services = words('30000/udp 53/udp 53 5201 5201/udp');
  await startShare(t, services, [ROUTE], key, [...inside('b'), BINARY]);
  const invite = (await execute(BINARY, ['invite', 'add', 'ana', ...key])).stdout.trim();
  const list = await execute(BINARY, ['invite', 'list', '--json', ...key]);
  const { address } = JSON.parse(list.stdout).find(({ name }) => name === 'ana');
  const guest = launch(t, [...inside('a'), BINARY, 'join', invite]);
  await printed(guest, /listening on/);
  if (path === 'direct') await printed(guest, / direct /);
  const runAsGuest = (command) => execute('ip', [...inside('a').slice(1), ...words(command)]);
  return { inside, guest, address, runAsGuest };
}

function startMinetest(t, prefix, settings, flags) {
  const cwd = scratch(t);
  writeFileSync(join(cwd, 'settings'), settings);
  const args = words(`--config settings --port 30000 ${flags}`);
  return launch(t, [...prefix, MINETEST, ...args], { cwd, env: { HOME: cwd } });
}

async function playsMinetest(t, { inside, address }) {
  const serverFlags = '--server --world world --gameid devtest';
  const server = startMinetest(t, inside('b'), SERVER_SETTINGS, serverFlags);
  await printed(server, /listening on/);
  startMinetest(t, inside('a'), CLIENT_SETTINGS, '--go --address 127.0.0.1 --name ana');
  // A player joins only after the login, and the download of the game's definitions and media.
  const [, seenFrom] = await printed(server, /ana \[(.+)\] joins game/);
  t.equal(seenFrom, address, "the server sees the guest's own address");
}

async function resolvesNames(t, { inside, runAsGuest }) {
  const longText = Array(12).fill('x'.repeat(250));
  const server = launch(t, [
    ...[...inside('b'), findProgram('dnsmasq')],
    ...words('--no-daemon --conf-file=/dev/null --no-resolv --no-hosts --edns-packet-max=4096'),
    ...words('--listen-address=127.0.0.1 --bind-interfaces --host-record=nas.test,10.0.2.9'),
    `--txt-record=long.test,${longText}`,
  ]);
  await printed(server, /started/);
  const dig = async (query) =>
    (await runAsGuest(`dig -r @127.0.0.1 +short +timeout=10 ${query}`)).stdout.trim();
  const longAnswer = longText.map((text) => `"${text}"`).join(' ');
  t.equal(await dig('+ignore nas.test'), '10.0.2.9');
  t.equal(await dig('+ignore +bufsize=4096 long.test TXT'), longAnswer, 'a 3 kB datagram');
  t.equal(await dig('+bufsize=512 long.test TXT'), longAnswer, 'the retry over TCP');
}

async function carriesIperf(t, { inside, runAsGuest }) {
  const server = launch(t, [...inside('b'), ...words('iperf3 -s -B 127.0.0.1 --forceflush')]);
  await printed(server, /listening/);
  // A machine that stalls makes the tunnel drop what has waited, so the best of a few tries counts.
  let [flows, isWhole] = [[], false];
  for (let tries = 1; tries <= 5 && !isWhole; tries++) {
    await printed(server, new RegExp(`listening on 5201 \\(test #${tries}\\)`));
    const { stdout } = await runAsGuest('iperf3 -c 127.0.0.1 -u -b 5M -l 1200 -t 2 --bidir --json');
    const { end, error } = JSON.parse(stdout);
    if (error) throw new Error(error);
    flows = [end.sum_received, end.sum_received_bidir_reverse];
    isWhole = flows.every(({ bytes, lost_percent: lost }) => bytes > 1e6 && lost < 1);
  }
  t.ok(isWhole, 'over 1 MB arrives each way, with under 1% lost', { flows });
}

t.setTimeout(900_000);

for (const path of Object.keys(NATS)) {
  t.test(`UDP programs work through a ${path} tunnel`, { timeout: 400_000 }, async (t) => {
    const tunnel = await shareUdpServices(t, path);
    for (const [name, check] of [
      ['a Minetest client joins its server', playsMinetest],
      ['dig asks dnsmasq', resolvesNames],
      ['iperf3 -u runs in both directions', carriesIperf],
    ])
      await t.test(name, { timeout: 130_000 }, (t) => check(t, tunnel));
    t.equal(/ direct /.test(tunnel.guest.stderr), path === 'direct');
  });
}

t.test(
  "the ssh recipe holds a session through a relay's restart",
  { timeout: 300_000 },
  async (t) => {
    const { inside } = await buildNetwork(t, NATS.relayed);
    let relay = await startRelay(t, inside);
    const sshd = await startSshd(t, { inside: inside('b') });
    const home = scratch(t);
    const asUser = {
      cwd: home,
      env: { HOME: home, PATH: `${inProject('bin')}:${process.env.PATH}` },
    };
    const shareLine = tunnelRecipe('share 22 ')
      .replace(' 22 ', ` ${sshd.port} `)
      .replace('relay.example.org', RELAY_IP);
    const host = launch(t, [...inside('b'), 'sh', '-c', `exec ${shareLine}`], asUser);
    await printed(host, /^nodera:.+\n/);
    mkdirSync(join(home, '.ssh'));
    writeFileSync(join(home, '.ssh/home.invite'), host.stdout);
    writeFileSync(join(home, '.ssh/config'), tunnelRecipe('ProxyCommand'));

    // ssh finds its own files by the password database, and not by HOME, so they are named.
    const flags = words(
      `-F .ssh/config -i ${sshd.dir}/user -o UserKnownHostsFile=known -o StrictHostKeyChecking=accept-new -o BatchMode=yes -o LogLevel=ERROR`,
    );
    const session = launch(t, [...inside('a'), 'ssh', ...flags, 'home', 'cat; exit 7'], asUser);
    session.child.stdin.write('first\n');
    await printed(session, /first/);
    for (const signal of ['SIGTERM', 'SIGKILL']) {
      await relay.stop(signal);
      session.child.stdin.write(`${signal}\n`);
      relay = await startRelay(t, inside, relay.dir);
      await printed(session, new RegExp(signal));
    }
    session.child.stdin.end();
    t.equal(await session.exited, 7);
    t.equal(session.stdout, 'first\nSIGTERM\nSIGKILL\n');
    t.equal(session.stderr, '');
    t.notMatch(host.stderr, / direct /);
  },
);
