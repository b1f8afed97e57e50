// It takes real time, since the kernel's buffers are what hides a slow client's progress.
import t from 'tap';
import { sleep } from '../support/wait.js';
import { randomShard } from './support/data.js';
import { newAccount } from './support/peers.js';
import { MIB, readAll, startNodus } from './support/relay.js';

t.test('a client that reads 4 kB a second is not cut', async (t) => {
  const { site, device, node } = await newAccount(await startNodus(t));
  const [buffered, stored] = [randomShard(24 * MIB), randomShard(24 * MIB)];
  await device.buffer(await device.addFile(), await device.pair(), buffered);
  await node.hold(await device.addFile(), stored);

  async function isWholeAfterSlowStart({ hash, bytes }) {
    const response = await site.open(`GET /shards/${hash}`, { headers: device.auth }).end()
      .answered;
    const parts = [];
    // Node checks twice, 30 s apart, before it calls a socket silent.
    for (let second = 0; second < 65; second++) {
      await sleep(1000);
      parts.push(response.read(4000) ?? Buffer.alloc(0));
    }
    return Buffer.concat([...parts, (await readAll(response)).bytes]).equals(bytes);
  }
  const downloads = Promise.all([buffered, stored].map(isWholeAfterSlowStart));
  await node.serve(stored.bytes);

  t.strictSame(await downloads, [true, true]);
});
