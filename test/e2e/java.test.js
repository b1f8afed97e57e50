import t from 'tap';
import { inProject, launch, startBinary } from '../support/binary.js';
import { needs } from '../support/needs.js';
import { until } from '../support/wait.js';

t.test(
  'a Java peer registers, discovers, relays and verifies a drain',
  needs('javac'),
  async (t) => {
    const daemon = await startBinary(t);
    const source = inProject('test/java/JavaPeer.java');
    const java = launch(t, ['java', source, daemon.host, `${daemon.port}`]);
    await until(() => java.stdout.includes('waiting') || java.child.exitCode !== null, 60_000);
    t.equal(await daemon.stop(), 0);
    t.equal(await java.exited, 0, java.stderr);
    t.strictSame(java.stdout.trim().split('\n'), [
      'discovered 2',
      'echoed 50000',
      'waiting',
      `drained ${daemon.logs()[0].nodeId} shutdown`,
    ]);
    t.notMatch(daemon.program.stderr, 'refused');
  },
);
