// A coverage-guided fuzzer for the decoders: npm run fuzz -- [--inputs 10000000] [--seed 1]
// An input is kept, to be mutated further, if it runs a statement or branch a new number of times.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { build } from 'esbuild';
import fc from 'fast-check';
import { createInstrumenter } from 'istanbul-lib-instrument';
import { encodeMessage } from '#dist/wire/messages.js';
import { encodePeerRecord, encodeServiceRecord } from '#dist/wire/records.js';
import { messages, peerRecords, serviceRecords } from '../support/arbitraries.js';
import { inProject, scratch } from '../support/binary.js';
import { PROXY_HEADERS } from '../support/proxy.js';
import { seeded, withTeardown } from '../support/script.js';
import { PEER_CORPORA, WEBSOCKET_CORPUS } from './fuzz-corpora.js';
import { OPENINGS, startListener } from './fuzz-listener.js';

const { values } = parseArgs({
  options: {
    inputs: { type: 'string', default: '10000000' },
    seed: { type: 'string', default: '1' },
  },
});
const inputs = Number(values.inputs);
const seed = Number(values.seed);
const random = seeded(seed);
const pick = (items) => items[random(items.length)];

const { TARGETS } = await withTeardown(async (t) => {
  const entryPoints = [inProject('test/stress/fuzz-targets.js')];
  const bundle = await build({
    entryPoints,
    bundle: true,
    write: false,
    format: 'esm',
    platform: 'node',
    // The library stays outside the bundle, whose every counter is read after each input.
    alias: { ws: import.meta.resolve('ws') },
    external: ['file:*'],
  });
  const file = join(scratch(t), 'instrumented.mjs');
  writeFileSync(
    file,
    createInstrumenter({ esModules: true }).instrumentSync(bundle.outputFiles[0].text, file),
  );
  return import(file);
});
const [{ s: statements, b: branches }] = Object.values(globalThis.__coverage__);
const counters = [statements, ...Object.values(branches)].map((hits) => ({
  hits,
  seen: new Int32Array(Object.keys(hits).length),
}));

function coveredMore() {
  let isNew = false;
  for (const { hits, seen } of counters) {
    for (let i = 0; i < seen.length; i++) {
      if (hits[i] === 0) continue;
      const magnitude = 1 << (31 - Math.clz32(hits[i]));
      isNew ||= (seen[i] & magnitude) === 0;
      seen[i] |= magnitude;
      hits[i] = 0;
    }
  }
  return isNew;
}

const EDGES = [0, 1, 2, 15, 16, 17, 255, 256, 257, 4096, 2 ** 31 - 1, 2 ** 31, 2 ** 32 - 1];
const around = (bytes, from, to, middle) =>
  Buffer.concat([bytes.subarray(0, from), middle, bytes.subarray(to)]);
const MUTATIONS = [
  (bytes, at) => bytes.fill(bytes[at] ^ (1 << random(8)), at, at + 1),
  (bytes, at) => bytes.fill(random(12), at, at + 1),
  (bytes, at) => bytes.fill(random(256), at, Math.min(bytes.length, at + 1 + random(8))),
  (bytes, at) => {
    if (at + 4 <= bytes.length) bytes.writeUInt32BE(pick(EDGES), at);
    return bytes;
  },
  (bytes, at) => bytes.subarray(0, at),
  (bytes, at) => around(bytes, at, at + 1 + random(32), Buffer.alloc(0)),
  (bytes, at, other) =>
    around(bytes, at, at + random(32), other.subarray(random(other.length + 1))),
  // Takes the bytes at `at` for a length, and gives that value a new size to match.
  (bytes, at) => {
    if (at + 4 > bytes.length || bytes.readUInt32BE(at) > bytes.length) return bytes;
    const end = at + 4 + bytes.readUInt32BE(at);
    const value = Buffer.alloc(pick(EDGES.slice(0, 10)), 97);
    bytes.writeUInt32BE(value.length, at);
    return around(bytes, at + 4, end, value);
  },
];

function mutate(name, corpus) {
  let bytes = Buffer.from(pick(corpus));
  for (let left = 1 + random(3); left > 0 && bytes.length > 0; left--) {
    bytes = pick(MUTATIONS)(bytes, random(bytes.length), pick(corpus)).subarray(0, 8192);
  }
  // Mostly with a true body length, or few inputs would get past the header.
  if (name === 'frame' && bytes.length >= 22 && random(20) > 0)
    bytes.writeUInt32BE(bytes.length - 22, 18);
  return bytes;
}

const sample = (arbitrary, numRuns, encode) => fc.sample(arbitrary, { seed, numRuns }).map(encode);
const corpora = {
  ...PEER_CORPORA,
  frame: sample(messages, 80, ({ type, body }) => encodeMessage(type, body).subarray(4)),
  webSocket: WEBSOCKET_CORPUS,
  listener: OPENINGS,
  proxyHeader: Object.values(PROXY_HEADERS),
  peerRecord: sample(peerRecords, 8, encodePeerRecord),
  serviceRecord: sample(serviceRecords, 8, encodeServiceRecord),
};
/** These two take a connection for each input, so they get fewer turns. */
const SLOW_TURNS = [...Array(5).fill('webSocket'), 'listener'];
const quickTurns = ['frame', 'frame', ...Object.keys(corpora)].filter(
  (name) => !SLOW_TURNS.includes(name),
);
const turns = [...Array(8).fill(quickTurns).flat(), ...SLOW_TURNS];
const listener = await startListener();
const targets = { ...TARGETS, listener: listener.feed };

Error.stackTraceLimit = 0;
for (let done = 1; done <= inputs; done++) {
  const name = turns[done % turns.length];
  const input = mutate(name, corpora[name]);
  try {
    await targets[name](input);
  } catch (error) {
    console.error(`${name} fails on input ${done}: ${input.toString('hex')}\n${error}`);
    process.exit(1);
  }
  if (coveredMore()) corpora[name].push(input);
  if (done % 1_000_000 === 0 || done === inputs) {
    const kept = Object.values(corpora).flat().length;
    console.log(
      `${done} inputs, ${kept} kept, no finding, ${Math.round(performance.now() / 1000)} s`,
    );
  }
}
await listener.stop();
