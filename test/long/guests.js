// The real share, with many guests, and greedy ones.
import { Peer } from 'nodera-rendezvous';
import t from 'tap';
import { TYPE, encodeHeader } from '#dist/tunnel/frames.js';
import { parseInvite, worldOf } from '#dist/tunnel/invite.js';
import { portOf } from '#dist/tunnel/services.js';
import { BINARY, memoryKiB, startBinary } from '../support/binary.js';
import { startMonitored } from '../support/monitor.js';
import { startJoin, startService, startShare, startUdp } from '../support/tunnel.js';
import { inParallel, sleep } from '../support/wait.js';
import { Dialler } from '../support/wire.js';

const BLOCK = Buffer.alloc(65_536);
const upTo = (count) => Array.from({ length: count }, (_, i) => i + 1);
const echoes = (wire) => wire.reaches(wire, 'e');

/** It echoes a connection that starts with `e`, floods one that starts with `d`, and stops reading any other. */
function serve(socket) {
  socket.once('data', (first) => {
    if (`${first}` === 'e') socket.pipe(socket).write(first);
    else if (`${first}` === 'd') socket.on('drain', () => socket.write(BLOCK)).write(BLOCK);
    else socket.pause();
  });
}

/** A guest whose frames the test writes. */
async function rawGuest(t, { invite }) {
  const parsed = parseInvite(invite);
  const peer = new Peer(worldOf(parsed));
  const { stream } = await peer.connect(parsed.id, { token: parsed.secret });
  t.teardown(() => peer.close(stream.destroy()));
  return stream.on('error', () => {}).resume();
}

async function setUp(t, command) {
  const relay = await startBinary(t);
  const host = await startShare(t, await startService(t, serve), [relay.route], [], command);
  const local = new Dialler(t, (await startJoin(t, host.invite)).port);
  const honest = await local.open();
  await echoes(honest);
  return { host, local, honest, peakMiB: () => memoryKiB(host.child.pid, 'VmHWM') / 1024 };
}

const frameOf = (id, payload) =>
  Buffer.concat([encodeHeader(TYPE.data, id, payload.length), payload]);
const opens = (count) => Buffer.concat(upTo(count).map((id) => encodeHeader(TYPE.open, id)));
const send = async (stream, bytes) =>
  stream.destroyed || new Promise((resolve) => stream.write(bytes, resolve));

t.setTimeout(900_000);

t.test('tiny pieces to a service that does not read take little memory', async (t) => {
  const { host, honest, peakMiB } = await setUp(t);
  const guest = await rawGuest(t, host);
  await send(guest, opens(200));
  const round = Buffer.concat(upTo(200).map((id) => frameOf(id, Buffer.from('x'))));
  for (let i = 0; i < 200; i++) await send(guest, Buffer.concat(Array(100).fill(round)));
  t.ok(await echoes(honest));
  t.ok(peakMiB() < 200, `${Math.round(peakMiB())} MiB`);
});

t.test('guests that stall thousands of downloads keep share under 400 MiB', async (t) => {
  const { host, honest, peakMiB } = await setUp(t);
  const ask = Buffer.concat(upTo(500).map((id) => frameOf(id, Buffer.from('d'))));
  await inParallel(4, 12, async () =>
    send(await rawGuest(t, host), Buffer.concat([opens(500), ask])),
  );
  await sleep(10_000);
  t.ok(await echoes(honest));
  t.ok(peakMiB() < 400, `${Math.round(peakMiB())} MiB`);
});

t.test('a UDP service that floods thousands of senders keeps share under 400 MiB', async (t) => {
  const service = await startUdp(t);
  const host = await startShare(t, `${service.port}/udp`, [(await startBinary(t)).route]);
  const peakMiB = () => memoryKiB(host.child.pid, 'VmHWM') / 1024;
  const ask = (id) => [
    encodeHeader(TYPE.open, id, portOf(service.port, true)),
    encodeHeader(TYPE.datagram, id),
  ];
  for (let guests = 0; guests < 4; guests++) {
    const guest = (await rawGuest(t, host)).pause();
    // In small lots, so that the service's own buffer loses none.
    for (let first = 0; first < 1024; first += 128) {
      await send(guest, Buffer.concat(upTo(128).flatMap((id) => ask(first + id))));
      await sleep(30);
    }
  }
  const answer = BLOCK.subarray(0, 60_000);
  for (let round = 0; round < 60 && peakMiB() < 400; round++) {
    for (const { from } of service.inbox) service.send(answer, from.port, from.address);
    await sleep(1);
  }
  t.ok(peakMiB() < 400, `${Math.round(peakMiB())} MiB`);
});

t.test('a guest that takes every descriptor costs the others nothing', async (t) => {
  const { host, local, honest } = await setUp(t, ['prlimit', '--nofile=256:256', BINARY]);
  await send(await rawGuest(t, host), opens(1000));
  await sleep(1000);
  t.ok(await echoes(honest));
  t.ok(await echoes(await local.open()));
  t.ok(await echoes(await new Dialler(t, (await startJoin(t, host.invite)).port).open()));
  t.notMatch(host.stderr, /EMFILE/);
});

t.test(
  "100 guests behind the host's own address get in, within the quota and without a warning",
  async (t) => {
    const relay = await startMonitored(t);
    const host = await startShare(t, await startService(t, serve), [relay.route]);
    const warnings = [];
    process.on('warning', (warning) => warnings.push(warning));
    const streams = [];
    await inParallel(25, 100, async () => streams.push(await rawGuest(t, host)));
    await sleep(10_000);
    t.equal(streams.filter(({ route }) => route).length, 100);
    t.notMatch(host.stderr, /Warning|no relay is reachable/);
    t.strictSame(warnings, []);
  },
);
