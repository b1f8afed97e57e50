// Holds one connection to an echoing service: mover.js <port>
// Each line of input is a number of bytes to send. It prints whether they came back intact.
import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { connect } from 'node:net';
import { createInterface } from 'node:readline';

const BLOCK_BYTES = 1 << 20;
const socket = connect(Number(process.argv[2]), '127.0.0.1');
socket.on('error', () => {});
socket.on('close', () => process.stdout.write('closed\n', () => process.exit(1)));

async function send(bytes) {
  const hash = createHash('sha256');
  for (let left = bytes; left > 0; left -= BLOCK_BYTES) {
    const block = randomBytes(Math.min(left, BLOCK_BYTES));
    hash.update(block);
    if (!socket.write(block)) await once(socket, 'drain');
  }
  return hash.digest('hex');
}

function receive(bytes) {
  const hash = createHash('sha256');
  let left = bytes;
  return new Promise((resolve) => {
    socket.removeAllListeners('data').on('data', (chunk) => {
      hash.update(chunk);
      if ((left -= chunk.length) <= 0) resolve(hash.copy().digest('hex'));
    });
  });
}

for await (const line of createInterface(process.stdin)) {
  const [received, sent] = await Promise.all([receive(Number(line)), send(Number(line))]);
  console.log(received === sent ? 'intact' : 'damaged');
}
