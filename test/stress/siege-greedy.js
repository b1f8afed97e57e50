// The greedy side of the siege. It prints a line once it has filled the tables.
import { randomBytes } from 'node:crypto';
import { u32 } from '#dist/wire/bytes.js';
import { encodeMessage } from '#dist/wire/messages.js';
import { presenceApi, signedPost } from '../support/presence.js';
import { newId, newNamespace, newSigner, signedPeer } from '../support/records.js';
import { inParallel, sleep, until } from '../support/wait.js';
import { WEBSOCKETS } from '../support/websocket.js';
import { Dialler } from '../support/wire.js';
import { upgradeAbuses } from './siege-upgrades.js';

const { port, presencePort, worlds, addresses, seconds } = JSON.parse(process.argv[2]);
const relay = new Dialler({ teardown() {} }, port);
const webSockets = Object.values(WEBSOCKETS).map(
  (transport) => new Dialler({ teardown() {} }, port, undefined, transport),
);
/** A third of the circuits are on WebSockets. */
const anyTransport = () => (Math.random() < 1 / 3 ? pick(webSockets) : relay);
const presence = presenceApi(`http://127.0.0.1:${presencePort}`);
const presenceSockets = new Dialler({ teardown() {} }, presencePort);
const hosts = Array.from({ length: addresses }, (_, i) => `127.66.0.${i + 1}`);
const signer = newSigner();
const DATA = Buffer.alloc(8 << 20);
const HALF_FRAME = Buffer.concat([u32(262_144), DATA.subarray(0, 262_000)]);
const padded = (bytes) => [{ kind: 'host', address: 'a'.repeat(bytes), priority: 1 }];
const pick = (items) => items[Math.floor(Math.random() * items.length)];
/** Each address's part of `total`. */
const partOf = (total) => Math.ceil(total / addresses);
const largeWorld = newNamespace();
setTimeout(() => process.exit(), (seconds + 240) * 1000);

async function register(from, count, namespaceOf, record) {
  const lowId = () => `00000000${randomBytes(12).toString('hex')}`;
  const packet = () =>
    encodeMessage('register', signedPeer({ ...signer, id: lowId() }, namespaceOf(), record));
  const wire = (await relay.open(from)).write(...Array.from({ length: count }, packet));
  for (let i = 0; i < count; i++) await wire.frame();
  wire.close();
}

/** The first honest world is filled to its ceiling, and the others get 50 low ids from each address. */
async function fillTables(from) {
  await register(from, partOf(60), () => largeWorld, { candidates: padded(3700) });
  for (const { namespace } of worlds) await register(from, 50, () => namespace);
  await register(from, partOf(5000), () => worlds[0].namespace);
  await register(from, partOf(10_000), newNamespace);
  await inParallel(4, Math.min(200, partOf(3000)), () =>
    presence.post(signedPost(), { localAddress: from }),
  );
}

/** Resolves once the daemon has closed the connection. */
const closed = ({ socket }) =>
  new Promise((resolve) => socket.once('close', resolve).once('end', resolve));

async function ownCircuit(from, use) {
  const legs = Object.values(await anyTransport().circuit({ from }));
  for (const { socket } of legs) use(socket.removeAllListeners('data'));
  await Promise.race(legs.map(closed));
  for (const leg of legs) leg.close();
}

async function hold(wire, forMs) {
  await Promise.race([closed(wire), sleep(forMs)]);
  wire.close();
}

/** Each abuse, and how many of it run at once across all the addresses. */
const ABUSES = [
  [
    30,
    async function largePages(from) {
      await relay.discover(largeWorld, from);
    },
  ],
  [
    30,
    async function largePunches(from) {
      const target = newId();
      const wire = await relay.reserve(largeWorld, target, from);
      const punch = {
        namespace: largeWorld,
        source: target,
        target,
        candidates: padded(3900),
        goSignalMs: 0,
      };
      for (let i = 0; i < 20; i++) wire.send('punch', punch);
      await hold(wire, 1000);
    },
  ],
  [
    150,
    function bulkCircuits(from) {
      return ownCircuit(from, (socket) =>
        socket
          .on('drain', () => socket.write(DATA))
          .resume()
          .write(DATA),
      );
    },
  ],
  [
    120,
    function stalledCircuits(from) {
      return ownCircuit(from, (socket) => socket.pause().write(DATA));
    },
  ],
  [
    450,
    async function halfSentFrames(from) {
      await hold((await relay.open(from)).write(HALF_FRAME), 10_000);
    },
  ],
  [
    1500,
    async function callsToHonestHosts(from) {
      const { namespace, ids } = pick(worlds);
      await hold(await relay.dial(namespace, pick(ids), from), 60_000);
    },
  ],
  [
    8500,
    async function idleReservations(from) {
      await hold(await relay.reserve(largeWorld, newId(), from), 300_000);
    },
  ],
  [
    2200,
    async function idlePresenceConnections(from) {
      await hold(await presenceSockets.open(from), 10_000);
    },
  ],
];

/** A refused attempt is repeated after a pause that bounds each abuse's attempts a second. */
async function keepAt(abuse, from, pauseMs) {
  await sleep(Math.random() * 5000);
  for (;;) {
    const pause = sleep(pauseMs);
    await abuse(from).catch(() => {});
    await pause;
  }
}

await inParallel(4, addresses, (i) => fillTables(hosts[i]));
function start(abuses, perSecond) {
  for (const [count, abuse] of abuses) {
    const width = Math.max(count, addresses);
    for (let i = 0; i < width; i++)
      void keepAt(abuse, hosts[i % addresses], (1000 * width) / perSecond);
  }
}
start(ABUSES, 100);
start(upgradeAbuses(port), 50);
await sleep(6000);
// All abuses begin within 5 s, which is more connections than the daemon accepts in that time.
// They hold its tables only once they are through the kernel's queue.
async function isPrompt() {
  const startMs = performance.now();
  await relay.discover(newNamespace(), '127.67.0.1').catch(() => {});
  return performance.now() - startMs < 500;
}
await until(async () => (await isPrompt()) && (await sleep(1000).then(isPrompt)), 90_000, 500);
console.log('the tables are full');
