// ssh and scp through a relayed tunnel, with the single file, under a relay's default limits.
import { createHash } from 'node:crypto';
import { createReadStream, statSync } from 'node:fs';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import t from 'tap';
import { execute, inProject, launch, scratch, startBinary } from '../support/binary.js';
import { sshOptions, startSshd } from '../support/ssh.js';
import { startJoin, startShare } from '../support/tunnel.js';
import { until } from '../support/wait.js';
import { freePort } from '../support/wire.js';

const GIB = 2 ** 30;

async function sha256(path) {
  const hash = createHash('sha256');
  await pipeline(createReadStream(path), hash);
  return hash.digest('hex');
}

t.test(
  'scp copies 1 GiB across a drain and a kill, and an ssh session stays up',
  { timeout: 300_000 },
  async (t) => {
    const cwd = scratch(t);
    t.has(await execute(process.execPath, [inProject('scripts/release.js')], { cwd }), { code: 0 });
    const program = [process.execPath, join(cwd, 'release/nodera-rendezvous-latest.mjs')];
    const settings = { bind_addr: `127.0.0.1:${await freePort()}` };
    let relay = await startBinary(t, settings);
    const sshd = await startSshd(t);
    const host = await startShare(
      t,
      `127.0.0.1:${sshd.port}`,
      [relay.route],
      ['--no-direct'],
      program,
    );
    const guest = await startJoin(t, host.invite, ['--no-direct'], program);
    const options = sshOptions(sshd, guest.port);

    const session = launch(t, ['ssh', ...options, '127.0.0.1', 'cat']);
    const echoes = (words) =>
      session.child.stdin.write(words) && until(() => session.stdout.endsWith(words), 60_000);
    t.ok(await echoes('before'));

    const [original, copy] = [join(cwd, 'original'), join(cwd, 'copy')];
    await execute('sh', ['-c', `head -c ${GIB} /dev/urandom > original`], { cwd });
    const scp = launch(t, ['scp', ...options, original, `127.0.0.1:${copy}`]);
    const copied = () => statSync(copy, { throwIfNoEntry: false })?.size ?? 0;
    for (const [signal, share] of [
      ['SIGTERM', 0.2],
      ['SIGKILL', 0.6],
    ]) {
      await until(() => copied() > share * GIB, 120_000);
      await relay.stop(signal);
      t.ok(copied() < GIB, `${signal} at ${copied()} bytes`);
      relay = await startBinary(t, settings, { dir: relay.dir });
      t.ok(await echoes(`after ${signal}`));
    }
    t.equal(await scp.exited, 0, scp.stderr);
    t.equal(await sha256(copy), await sha256(original));
    t.ok(await echoes('afterwards'));
  },
);
