// The key file, and guests by name.
import {
  chownSync,
  copyFileSync,
  mkdirSync,
  readFileSync,
  rmdirSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import t from 'tap';
import { BINARY, inProject, launch, runBinary, scratch, startBinary } from '../support/binary.js';
import { echo } from '../support/peers.js';
import { startJoin, startService, startShare, startUdp } from '../support/tunnel.js';
import { until } from '../support/wait.js';
import { Dialler } from '../support/wire.js';

const { route } = await startBinary(t);
const seen = [];
const service = await startService(t, (socket) => seen.push(socket.remoteAddress) && echo(socket));
const fixture = (name) => inProject(`test/tunnel/formats/${name}`);
const hexOf = (invite) => invite.trim().split('/').at(-1);

function newKey(t) {
  const key = `${scratch(t)}/game.key`;
  return {
    key,
    start: (services = service, ...flags) =>
      startShare(t, services, [route], ['--key', key, ...flags]),
    refused: (services = service) =>
      runBinary(t, ['share', `${services}`, '--relay', route, '--key', key]),
    invite: (...words) => runBinary(t, ['invite', ...words, '--key', key]),
  };
}

async function connected(t, invite, ...flags) {
  const guest = await startJoin(t, invite, flags);
  const wire = await new Dialler(t, guest.port).open();
  await wire.reaches(wire, 'hello');
  return { guest, wire, address: seen.at(-1) };
}

t.test(
  'an invite opens a new service only with --extend, and one share runs at a time',
  async (t) => {
    const { key, start, refused } = newKey(t);
    const first = await start();
    t.equal(statSync(key).mode & 0o777, 0o600);
    t.match(await refused(), { code: 1, stderr: /another share/ });
    await first.stop('SIGKILL');
    for (const other of ['22', `${service}/udp`, `10.0.0.1:${service}`])
      t.match(await refused(other), { code: 1, stdout: /^$/, stderr: /another file.+--extend/ });
    await (await start(`[::1]:${service}`)).stop();
    const extended = await start(22, '--extend');
    t.equal(extended.invite, first.invite);
    t.match(extended.stderr, /can now reach localhost:22: everyone/);
  },
);

t.test('a named guest has a lasting address, and is shut out alone', async (t) => {
  const { start, invite } = newKey(t);
  const voice = await startUdp(t);
  const host = await start([service, `${voice.port}/udp`]);
  const added = await Promise.all(['ana', 'bo', 'cy'].map((name) => invite('add', name)));
  const moved = ['--listen', `${voice.port}/udp=0`];
  const [ana, all] = [
    await connected(t, added[0].stdout, ...moved),
    await connected(t, host.invite, ...moved),
  ];
  const listed = JSON.parse((await invite('list', '--json')).stdout);
  t.strictSame(
    listed.find(({ name }) => name === 'ana'),
    { name: 'ana', address: ana.address, until: null },
  );
  t.strictSame([new Set(listed.map(({ address }) => address)).size, all.address], [4, '127.0.0.1']);
  (await startUdp(t)).send('hi', Number(/(\d+)\/udp/.exec(ana.guest.stdout)[1]), '127.0.0.1');
  t.equal((await voice.next()).from.address, ana.address);
  t.match(await invite('add', 'ANA'), { code: 1, stderr: /is a guest already/ });
  t.match(await invite('add', 'a b'), { code: 1, stderr: /1 to 32/ });

  await invite('remove', 'ana');
  await ana.wire.rest();
  t.equal(await ana.guest.exited, 1);
  t.match(ana.guest.stderr, /has been removed/);
  t.match(host.stderr, /^guest ana /m);
  t.ok(await all.wire.reaches(all.wire, 'still here'));
  const again = await connected(t, (await invite('add', 'ana', '--for', '6s')).stdout, ...moved);
  t.equal(again.address, ana.address);
  t.match(await runBinary(t, ['join', added[0].stdout, '--wait']), {
    code: 1,
    stderr: /has been removed/,
  });
  t.equal(await again.guest.exited, 1, 'the end of --for');
});

t.test(
  'once everyone is removed, share prints no invite, and the old one never returns',
  async (t) => {
    const { key, start, invite } = newKey(t);
    const first = await start();
    await first.stop();
    await invite('remove', 'everyone');
    const host = launch(t, [BINARY, 'share', `${service}`, '--relay', route, '--key', key]);
    await until(() => host.stderr.includes('its named guests'));
    t.equal(host.stdout, '');
    t.equal((await connected(t, (await invite('add', 'everyone')).stdout)).address, '127.0.0.1');
    t.match(await runBinary(t, ['join', first.invite]), { code: 1, stderr: /has been removed/ });
  },
);

t.test('a bare identity keeps its invite and its bytes', async (t) => {
  const { key, start, refused } = newKey(t);
  copyFileSync(fixture('identity-1.key'), key);
  const oldInvite = hexOf(readFileSync(fixture('invite-1.txt'), 'utf8'));
  mkdirSync(`${key}.share.tmp`);
  const unwritable = await start();
  t.match(unwritable.stderr, /cannot write .+\.share.+no named guests/);
  await unwritable.stop();
  rmdirSync(`${key}.share.tmp`);
  const host = await start();
  await host.stop();
  t.strictSame([hexOf(unwritable.invite), hexOf(host.invite)], [oldInvite, oldInvite]);
  t.match(await refused(22), { code: 1, stderr: /--extend/ });
  t.ok(readFileSync(key).equals(readFileSync(fixture('identity-1.key'))));
});

t.test(
  'a key file of format 1 opens, however an editor has saved it, and keeps its owner',
  async (t) => {
    const { key, start, invite } = newKey(t);
    writeFileSync(
      key,
      `\ufeff${readFileSync(fixture('key-file-1.json'), 'utf8').replaceAll('\n', ' \r\n')}`,
    );
    const owner = process.getuid() || 1234;
    chownSync(key, owner, -1);
    await start(service, '--extend');
    const named = `nodera://${route}/${hexOf(readFileSync(fixture('invite-3.txt'), 'utf8'))}`;
    t.match(
      (await invite('list')).stdout,
      new RegExp(`ana +${(await connected(t, named)).address} `),
    );
    t.equal(statSync(key).uid, owner);
  },
);

t.test('a file that is no key file is named, and left alone', async (t) => {
  const { key, refused, invite } = newKey(t);
  t.match(await invite('add', 'ana'), { code: 1, stderr: /run share with --key/ });
  const content = '-----BEGIN OPENSSH PRIVATE KEY-----\nb3BlbnNzaC1rZXk\n';
  writeFileSync(key, content);
  const { code, stderr } = await refused();
  t.match({ code, stderr }, { code: 1, stderr: `${key} is not a key file` });
  t.notMatch(stderr, /remove|delete|b3Bl/);
  t.equal(readFileSync(key, 'utf8'), content);
});
