// Clocks and systems that are not the developer's. Windows is simulated.
import t from 'tap';
import { BINARY, execute, inProject, startBinary } from '../support/binary.js';
import { startMonitored } from '../support/monitor.js';
import { newWorld } from '../support/peers.js';

const AS_WINDOWS = ['--import', inProject('test/support/as-windows.js')];

function shiftClock(t) {
  const realNow = Date.now;
  t.teardown(() => (Date.now = realNow));
  return (errorMs) => (Date.now = () => realNow() + errorMs);
}

t.test('a peer whose clock was fast registers once it is right', async (t) => {
  const peer = newWorld(t, (await startBinary(t)).route).peer();
  const shift = shiftClock(t);
  shift(3_600_000);
  await t.rejects(peer.register(), { reason: 'stale-record' });
  for (const errorMs of [0, 200_000, 0]) {
    shift(errorMs);
    await t.resolves(peer.register());
  }
});

t.test('it also recovers when a relay had accepted the wrong time', async (t) => {
  const lenient = await startBinary(t, { clock_skew_seconds: 9999 });
  const peer = newWorld(t, lenient.route, (await startBinary(t)).route).peer();
  const shift = shiftClock(t);
  shift(3_600_000);
  await peer.register();
  shift(0);
  await lenient.stop();
  await t.resolves(peer.register());
});

t.test('on Windows, a raw connect goes straight to the relay', async (t) => {
  const daemon = await startMonitored(t);
  const program = `import { Peer } from 'nodera-rendezvous';
    const world = { relays: ['${daemon.route}'], networkId: '0'.repeat(32), genesisHash: Buffer.of(1) };
    const peers = [new Peer(world), new Peer(world)];
    for (const peer of peers) await peer.register().then(() => peer.listen((s) => s.end('hi'), { direct: true, raw: true }));
    const { stream, direct } = await peers[0].connect(peers[1].id, { raw: true });
    stream.on('data', (data) => process.stdout.write(direct + ' ' + data, () => process.exit()));`;
  const args = [...AS_WINDOWS, '--input-type=module', '--eval', program];
  t.has(await execute(process.execPath, args, { cwd: inProject('') }), { stdout: 'false hi' });
  t.has(await daemon.metrics(), { 'requests_total{type="punch",outcome="served"}': 0 });
});

t.test('on Windows, the first start makes an identity', async (t) => {
  const daemon = await startBinary(t, {}, { command: [process.execPath, ...AS_WINDOWS, BINARY] });
  t.match(await daemon.logged('started'), { nodeId: /^[0-9a-f]{32}$/ });
});
