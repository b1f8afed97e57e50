// The programs that run in the lab's homes:
//   service               echoes on port 7000
//   client <port>         echoes 100 kB on one connection for each line of input, and prints if it was intact
//   raw <relay> [<host>]  listens for raw connections, or makes one and prints if it was direct
import { randomBytes } from 'node:crypto';
import { connect, createServer } from 'node:net';
import { createInterface } from 'node:readline';
import { Peer } from 'nodera-rendezvous';
import { Wire } from '../support/wire.js';

const [role, where, host] = process.argv.slice(2);
const echo = (stream) => stream.on('error', () => {}).pipe(stream);

if (role === 'service') {
  createServer(echo).listen(7000, '127.0.0.1');
} else if (role === 'client') {
  const wire = new Wire(connect(Number(where), '127.0.0.1'));
  createInterface(process.stdin).on('line', async () => {
    const payload = randomBytes(100_000);
    const echoed = await wire.write(payload).read(payload.length, 60_000);
    console.log(payload.equals(echoed) ? 'intact' : 'damaged');
  });
} else {
  const peer = new Peer({ relays: [where], networkId: '0'.repeat(32), genesisHash: Buffer.of(1) });
  await peer.listen(echo, { direct: true, raw: true });
  console.log(host ? (await peer.connect(host, { raw: true })).direct : peer.id);
}
