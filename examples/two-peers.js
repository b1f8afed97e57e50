// Two peers meet at a relay and talk through it: node examples/two-peers.js [host:port]
import { randomBytes, randomUUID } from 'node:crypto';
import { text } from 'node:stream/consumers';
import { Peer } from 'nodera-rendezvous';

const relays = [process.argv[2] ?? '127.0.0.1:25601'];
const world = { relays, networkId: randomUUID(), genesisHash: randomBytes(32) };
const host = new Peer(world);
const guest = new Peer(world);

await host.listen((circuit) => circuit.pipe(circuit));
await host.register();

const [found] = await guest.discover();
const circuit = await guest.dial(found.id);
circuit.end('hello through the relay');
console.log(`the host echoed: ${await text(circuit)}`);

await host.close();
