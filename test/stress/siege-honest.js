// The honest side of the siege: 50 peers in five worlds, each on its own address, over TCP, ws and wss.
// It prints its tally.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { PREFIX_BYTES } from '#dist/wire/frame.js';
import { decodeMessage } from '#dist/wire/messages.js';
import { decodePeerRecord } from '#dist/wire/records.js';
import { tryDecode } from '#dist/wire/rules.js';
import { presenceApi, signedPost } from '../support/presence.js';
import { newNamespace, newSigner, signedPeer } from '../support/records.js';
import { sleep } from '../support/wait.js';
import { WEBSOCKETS } from '../support/websocket.js';
import { Dialler } from '../support/wire.js';

const { port, presencePort, worlds, seconds } = JSON.parse(process.argv[2]);
const relays = [undefined, WEBSOCKETS.ws, WEBSOCKETS.wss].map(
  (transport) => new Dialler({ teardown() {} }, port, undefined, transport),
);
const presence = presenceApi(`http://127.0.0.1:${presencePort}`);
const endMs = performance.now() + seconds * 1000;
const tally = { operations: 0, succeeded: 0, circuitsCut: 0, failures: {} };
const roundTripsMs = [];
/** A real host is a round trip or two away, and the calls to it queue up meanwhile. */
const RESERVE_AGAIN_MS = 100;

/** An operation fails by throwing, and the tally keeps each cause. */
async function count(name, operation) {
  tally.operations++;
  try {
    await operation();
    tally.succeeded++;
    return true;
  } catch (error) {
    const cause = `${name}: ${error.message}`;
    tally.failures[cause] = (tally.failures[cause] ?? 0) + 1;
    return false;
  }
}

function expect(actual, expected) {
  if (actual !== expected) throw new Error(actual);
}

const refusalIn = (bytes) =>
  tryDecode(() => decodeMessage(bytes.subarray(PREFIX_BYTES))).body?.detail;

async function repeat(intervalMs, step) {
  await sleep(Math.random() * Math.min(intervalMs, 5000));
  while (performance.now() < endMs) {
    await step();
    await sleep(Math.min(intervalMs, endMs - performance.now()));
  }
}

class HonestPeer {
  constructor(world, index, from) {
    Object.assign(this, { world, from, signer: newSigner(world.ids[index]) });
    this.relay = relays[index % relays.length];
    this.friend = world.ids[(index + 1) % world.ids.length];
  }

  register(namespace = this.world.namespace) {
    return count('register', async () =>
      expect(await this.relay.register(signedPeer(this.signer, namespace), this.from), 'admitted'),
    );
  }

  /** It succeeds only if the first page lists every honest peer of the world. */
  discover() {
    return count('discover', async () => {
      const { records, detail } =
        (await this.relay.discover(this.world.namespace, this.from)) ?? {};
      if (!records) throw new Error(detail ?? 'closed');
      const listed = records.map(({ record }) => decodePeerRecord(record).id);
      if (!this.world.ids.every((id) => listed.includes(id))) throw new Error('a peer is hidden');
    });
  }

  postPresence() {
    return count('presence', async () => {
      const post = signedPost();
      const from = { localAddress: this.from };
      expect(await presence.post(post, from), 'ok');
      expect(await presence.lookUp(post.id, from), post.blob);
    });
  }

  /** Echoes on every call. Reserving again after a greedy call is counted only if it fails. */
  async host(onReserved) {
    for (;;) {
      const wire = await this.relay
        .reserve(this.world.namespace, this.signer.id, this.from)
        .catch(() => {});
      if (!wire?.grant?.accepted) {
        await count('reserve', () => assert.fail(wire?.grant?.reason ?? 'closed'));
        await sleep(500);
        continue;
      }
      onReserved();
      // Waiting for a frame gives up after a while, but a reservation may be quiet for longer.
      while (
        !(await wire.next().then(
          () => true,
          () => false,
        ))
      );
      wire.socket.write(await wire.read(wire.buffered));
      wire.socket.removeAllListeners('data').pipe(wire.socket);
      await sleep(RESERVE_AGAIN_MS);
    }
  }

  async call(echoes) {
    let wire;
    async function echo() {
      const message = randomBytes(128);
      const reply = await wire.write(message).read(message.length);
      if (!message.equals(reply)) throw new Error(refusalIn(reply) ?? 'no echo');
    }
    let isOpen = await count('call', async () => {
      wire = await this.relay.dial(this.world.namespace, this.friend, this.from);
      await echo();
    });
    for (let i = 0; i < echoes && isOpen && performance.now() < endMs; i++) {
      await sleep(500);
      const startMs = performance.now();
      isOpen = await count('echo', echo);
      roundTripsMs.push(performance.now() - startMs);
      if (!isOpen) tally.circuitsCut++;
    }
    wire?.close();
  }

  play() {
    return Promise.all([
      repeat(1000, () => this.call(Infinity)),
      repeat(10_000, () => this.call(1)),
      repeat(20_000, () => this.register()),
      repeat(30_000, () => this.discover()),
      repeat(60_000, () => this.register(newNamespace())),
      repeat(60_000, () => this.postPresence()),
    ]);
  }
}

const peers = worlds.flatMap((world, w) =>
  world.ids.map((_, i) => new HonestPeer(world, i, `127.1.${w}.${i + 1}`)),
);
const reserved = peers.map((peer) => new Promise((resolve) => void peer.host(resolve)));
await Promise.race([Promise.all(reserved), sleep(10_000)]);
await Promise.all(peers.map((peer) => peer.register()));
await Promise.all(peers.map((peer) => peer.play()));
roundTripsMs.sort((a, b) => a - b);
const quantile = (q) => Number(roundTripsMs[Math.floor(q * (roundTripsMs.length - 1))]?.toFixed(1));
console.log(JSON.stringify({ ...tally, medianMs: quantile(0.5), p99Ms: quantile(0.99) }));
process.exit();
