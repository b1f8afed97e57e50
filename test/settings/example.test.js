import { readFileSync } from 'node:fs';
import { parse } from 'smol-toml';
import t from 'tap';
import { loadSettings } from '#dist/settings/load.js';
import { KEYS, TABLE } from '#dist/settings/table.js';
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
  t.strictSame(marked.sort(), KEYS.filter((key) => TABLE[key].restart).sort());
});
