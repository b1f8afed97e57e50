// Network and FUSE file systems lack things that a local disk has.
import { join } from 'node:path';
import t from 'tap';
import { execute, inProject, scratch } from '../support/binary.js';
import { needs } from '../support/needs.js';
import { newAccount } from './support/peers.js';
import { NODUS, startNodus } from './support/relay.js';

async function without(t, features) {
  const library = join(scratch(t), 'odd-disk.so');
  const source = inProject('test/nodus/support/odd-disk.c');
  const { code, stderr } = await execute('cc', ['-shared', '-fPIC', '-o', library, source]);
  if (code !== 0) throw new Error(stderr);
  return { LD_PRELOAD: library, ODD_DISK: features };
}

t.test('a file system without locks is named as the cause', needs('cc'), async (t) => {
  const args = ['--bind', '127.0.0.1:0', '--data-dir', scratch(t)];
  t.match(await execute(NODUS, args, { env: await without(t, 'locks') }), {
    code: 1,
    stderr: /^.*cannot lock files.*\n$/,
  });
});

t.test('one that cannot map files, and reports no size, works', needs('cc'), async (t) => {
  const env = await without(t, 'maps size');
  const { site, device, node } = await newAccount(await startNodus(t, {}, { env }));
  const shard = await device.buffer(await device.addFile(), node);
  await site.crash();
  t.has(await site.call('GET /health'), { status: 200 });
  t.strictSame((await device.download(shard)).bytes, shard.bytes);
});
