import t from 'tap';
import { runBinary, scratch, writeConfig } from '../../support/binary.js';

t.test('the three settings go together, and the secret ones are never printed', async (t) => {
  const check = (settings) =>
    runBinary(t, ['--check-config', '--config', writeConfig(scratch(t), settings)]);
  const whole = {
    pool_url: 'redis://:hunter2@store',
    pool_secret_hex: 'ab'.repeat(16),
    pool_route: 'a:1',
  };
  const cases = [
    {},
    { pool_route: '' },
    { pool_url: 'http://:hunter2@a' },
    { pool_url: 'redis://:hunter2%@a' },
    { pool_secret_hex: 'abab' },
  ];
  for (const change of cases) {
    const { code, stdout, stderr } = await check({ ...whole, ...change });
    t.strictSame(
      [code, /^ {2}(\w+) \(/m.exec(stderr)?.[1]],
      [Object.keys(change).length, Object.keys(change)[0]],
    );
    t.notMatch(stdout + stderr, /hunter2|abab/);
  }
});
