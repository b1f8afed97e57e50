import t from 'tap';
import { SCHEMA } from '#dist/daemon/settings.js';
import { bytes, bytesPerSecond, seconds } from '#dist/settings/units.js';

const CASES = [
  [
    bytes(0),
    {
      '400GB': 400e9,
      ' 64 MiB ': 2 ** 26,
      '1.5tb': 1.5e12,
      '1.1GB': 1.1e9,
      '0.125kib': 128,
      '0GB': 0,
      '12B': 12,
      '1_000 kB': 1e6,
      '64\u00a0MB': 64e6,
      1_000: 1000,
    },
    {
      '1,500GB': 'comma',
      '1,5GB': 'comma',
      '1.500GB': 'thousands',
      '400G': 'decimal or binary',
      '1Gbit': 'bits',
      '0.0001kB': 'less than one',
      '5 furlongs': 'unknown unit',
      '-1GB': 'a number and a unit',
      1.5: 'a number and a unit',
      GB: 'a number and a unit',
      '1e3': 'a number and a unit',
      '10MB/s': 'unknown unit',
    },
  ],
  [
    bytesPerSecond,
    { '10MB': 1e7, '10 mB/s': 1e7, '1KiB/S': 1024 },
    { '100Mb': 'small b', '100mb/s': 'small b', '100Mbps': 'bits', '100Mbit/s': 'bits' },
  ],
  [
    seconds(1),
    { '90s': 90, '10M': 600, '1.1h': 3960, '2 days': 172_800, '5 min': 300 },
    {
      '500ms': 'unknown unit',
      '0.5s': 'whole number of seconds',
      '0s': '1 or more',
      '1h30': 'a number and a unit',
      '1mo': 'unknown unit',
    },
  ],
];

t.test('a unit is read one way, or refused with the cause', async (t) => {
  for (const [parse, read, refused] of CASES) {
    for (const [text, value] of Object.entries(read)) t.equal(parse(text), value, text);
    for (const [text, cause] of Object.entries(refused))
      t.throws(() => parse(text), new RegExp(cause), text);
  }
});

t.test('every size, rate and duration takes a unit, and no count does', async (t) => {
  for (const [key, { parse, default: fallback }] of Object.entries(SCHEMA.table)) {
    if (key.endsWith('_seconds')) t.equal(parse('2m'), 120, key);
    else if (key.includes('_bytes')) t.equal(parse('2kB'), 2000, key);
    else if (typeof fallback === 'number') t.throws(() => parse('2m'), key);
  }
  t.throws(() => SCHEMA.table.max_frame_bytes.parse('1GB'), /from 1 to 16777216/);
});
