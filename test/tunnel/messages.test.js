// What share and join say when something is wrong, and what they must not say.
import { once } from 'node:events';
import { writeFileSync, readFileSync } from 'node:fs';
import { Peer } from 'nodera-rendezvous';
import t from 'tap';
import { TYPE, encodeHeader } from '#dist/tunnel/frames.js';
import { TUNNEL_NETWORK, formatInvite, parseInvite, worldOf } from '#dist/tunnel/invite.js';
import { inviteOf } from '#dist/tunnel/guests.js';
import { Identity } from '#dist/wire/identity.js';
import { BINARY, inProject, launch, runBinary, scratch, startBinary } from '../support/binary.js';
import { startService, startShare } from '../support/tunnel.js';

const { route } = await startBinary(t);
const identity = Identity.generate();
const parts = inviteOf({ identity, relays: [route], networkId: TUNNEL_NETWORK });
const invite = formatInvite(parts);

// This host answers each connection with its end, and a reset right behind that.
const peer = new Peer({ ...worldOf(parts), identity });
t.teardown(() => peer.close());
await peer.listen((stream) => {
  stream.on('end', () => stream.end());
  stream.write(encodeHeader(TYPE.firstPort, 0, 22));
  stream.once('data', () =>
    stream.write(Buffer.concat([encodeHeader(TYPE.end, 1), encodeHeader(TYPE.reset, 1)])),
  );
});

t.test('an invite in the wrong place is not quoted', async (t) => {
  const slips = [
    ['invite', invite],
    ['join', `--invite=${invite}`],
    ['join', '--invite-file', invite],
    ['invite', 'list', '--key', `${invite.slice(0, -40)}\n${invite.slice(-40)}`],
  ];
  for (const { code, stderr } of await Promise.all(slips.map((words) => runBinary(t, words))))
    t.strictSame([code, stderr.includes(invite.slice(-30))], [1, false], stderr);
});

t.test('an invite is read from a quoted mail', async (t) => {
  t.strictSame(
    parseInvite(`> ${invite.slice(0, 60)}\n> ${invite.slice(60)}\n`),
    parseInvite(invite),
  );
});

t.test("an address that is not this machine's is not blamed on the port", async (t) => {
  const { code, stderr } = await runBinary(t, ['join', invite, '--listen', '192.0.2.1:5000']);
  t.match({ code, stderr }, { code: 1, stderr: /an address of this machine.+--listen/ });
});

t.test('--stdio exits 1 at a reset right behind the end', async (t) => {
  const guest = launch(t, [BINARY, 'join', invite, '--stdio']);
  t.strictSame([await guest.exited, /it was reset/.test(guest.stderr)], [1, true]);
});

t.test('--stdio says that its guest has been removed', async (t) => {
  const key = ['--key', `${scratch(t)}/key`];
  const service = await startService(t, (socket) => socket.write('hello'));
  const host = await startShare(t, service, [route], key);
  const guest = launch(t, [BINARY, 'join', host.invite, '--stdio']);
  await once(guest.child.stdout, 'data');
  await runBinary(t, ['invite', 'remove', 'everyone', ...key]);
  t.equal(await guest.exited, 1);
  t.match(guest.stderr, /has been removed/);
});

t.test('a key file with an end that is no date is damaged', async (t) => {
  const key = `${scratch(t)}/key`;
  const text = readFileSync(inProject('test/tunnel/formats/key-file-1.json'), 'utf8');
  writeFileSync(key, text.replace('"untilMs": null', '"untilMs": 1e99'));
  t.match(await runBinary(t, ['invite', 'list', '--key', key]), { code: 1, stderr: /is damaged/ });
});
