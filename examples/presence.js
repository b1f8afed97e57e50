// A friend follows a peer from relay to relay, and only those two know where it is:
//   node examples/presence.js <presence url> <first relay> <second relay>
import { randomBytes, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { Peer, Presence } from 'nodera-rendezvous';

const [url, first, second] = process.argv.slice(2);
const world = { networkId: randomUUID(), genesisHash: randomBytes(32) };

// The two have swapped presence keys and node ids beforehand. Neither registers anywhere.
const host = {
  peer: new Peer({ ...world, relays: [second, first] }),
  presence: new Presence({ url }),
};
const friend = { peer: new Peer({ ...world, relays: [first] }), presence: new Presence({ url }) };

for (const { presence } of [host, friend])
  presence.on('warning', (error) => console.error(error.message));

async function visit() {
  const { relays } = await friend.presence.waitFor(host.presence.publicKey);
  const circuit = await friend.peer.dial(host.peer.id, { relay: relays[0].server });
  console.log(`${await text(circuit.end('reached the host'))} at ${relays[0].server}`);
}

await host.peer.listen((circuit) => circuit.pipe(circuit));
const stopAnnouncing = host.presence.announce(host.peer, friend.presence.publicKey);
await once(host.presence, 'published');
await visit();

console.log('now stop the second relay');
await once(host.presence, 'published');
await visit();

stopAnnouncing();
await host.peer.close();
