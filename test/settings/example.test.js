import { readFileSync } from 'node:fs';
import { parse } from 'smol-toml';
import t from 'tap';
import { SCHEMA, loadSettings } from '#dist/daemon/settings.js';
import { inProject } from '../support/binary.js';

const config = inProject('nodera-rendezvous.toml.example');
const example = readFileSync(config, 'utf8');
const defaults = loadSettings({ env: {} }).settings;

t.test('the example has every key, with its default and a line of meaning', async (t) => {
  const explained = [...example.matchAll(/^# .+\n#(\w+ = .+)$/gm)].map(([, line]) => line);
  t.same(parse(explained.join('\n')), defaults);
  t.strictSame(loadSettings({ config, env: {} }).settings, defaults);
});

t.test('the example marks exactly the keys that need a restart', async (t) => {
  const marked = [...example.matchAll(/\(restart\)\n#(\w+)/g)].map(([, key]) => key);
  const declared = Object.keys(SCHEMA.table).filter((key) => SCHEMA.table[key].restart);
  t.strictSame(marked.sort(), declared.sort());
});
