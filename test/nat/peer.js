// One side of the lab: `peer.js <relay> host`, or `peer.js <relay> guest <tries>`.
import { randomBytes } from 'node:crypto';
import { buffer } from 'node:stream/consumers';
import { Peer } from 'nodera-rendezvous';

const [relay, role, tries] = process.argv.slice(2);

async function join() {
  const peer = new Peer({ relays: [relay], networkId: '0'.repeat(32), genesisHash: Buffer.of(1) });
  await peer.listen((stream) => stream.pipe(stream), { direct: true });
  return { peer, observed: await peer.register() };
}

/** As a new peer, so that each try has a go-signal of its own. */
async function visit() {
  const { peer } = await join();
  const host = (await peer.discover()).find(({ id }) => id !== peer.id);
  const payload = randomBytes(100_000);
  const { stream, direct } = await peer.connect(host.id);
  const intact = payload.equals(await buffer(stream.end(payload)));
  await peer.close();
  return { direct, intact };
}

if (role === 'host') {
  console.log((await join()).observed);
} else {
  const results = [];
  while (results.length < Number(tries)) results.push(await visit());
  console.log(JSON.stringify(results));
}
