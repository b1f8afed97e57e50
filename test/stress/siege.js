// Greedy addresses abuse the daemon in every known way at once, while honest peers use it:
//   npm run siege -- [--addresses 30] [--seconds 120]
// It runs in a network namespace of its own.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { inProject, launch, memoryKiB, scratch } from '../support/binary.js';
import { selfSigned } from '../support/certificate.js';
import { enterOwnNetwork } from '../support/namespace.js';
import { startWithPresence } from '../support/presence.js';
import { queuedBytes } from '../support/queues.js';
import { newId, newNamespace } from '../support/records.js';
import { withTeardown } from '../support/script.js';
import { sleep, until } from '../support/wait.js';

const { values } = parseArgs({
  options: {
    addresses: { type: 'string', default: '30' },
    seconds: { type: 'string', default: '120' },
  },
});
const addresses = Number(values.addresses);
const seconds = Number(values.seconds);
assert.ok(addresses <= 250 && seconds <= 240, 'at most 250 addresses and 240 seconds');
const MIB = 1 << 20;
const SETTINGS = {
  relay_monthly_bytes: 400e9,
  relay_bytes_per_second: 20e6,
  // These two let the tables fill in seconds, rather than in many minutes.
  per_ip_request_quota: 2000,
  max_presence_records: 3000,
};

/** Writes a count from which the greedy addresses reach the budget's line about half-way through. */
function writeUsage(dir) {
  const now = new Date();
  const [startMs, endMs] = [0, 1].map((ahead) =>
    Date.UTC(now.getUTCFullYear(), now.getUTCMonth() + ahead),
  );
  const lineBytes =
    SETTINGS.relay_monthly_bytes * (0.1 + (0.9 * (now - startMs)) / (endMs - startMs));
  const usedBytes = Math.round(lineBytes - (SETTINGS.relay_bytes_per_second * seconds) / 2);
  const usage = { version: 1, months: { [now.toISOString().slice(0, 7)]: usedBytes } };
  writeFileSync(join(dir, 'nodera-rendezvous-identity.usage.json'), JSON.stringify(usage));
}

enterOwnNetwork('siege');
await withTeardown(async (t) => {
  const dir = scratch(t);
  writeUsage(dir);
  const { cert, key } = await selfSigned(dir);
  const daemon = await startWithPresence(
    t,
    { ...SETTINGS, tls_cert_file: cert, tls_key_file: key },
    { dir },
  );
  const worlds = Array.from({ length: 5 }, () => ({
    namespace: newNamespace(),
    ids: Array.from({ length: 10 }, newId),
  }));
  const { port, presencePort } = daemon;
  const run = (script) =>
    launch(
      t,
      [
        process.execPath,
        inProject(`test/stress/${script}`),
        JSON.stringify({ port, presencePort, worlds, addresses, seconds }),
      ],
      { env: { NODE_EXTRA_CA_CERTS: cert } },
    );
  const greedy = run('siege-greedy.js');
  await until(() => greedy.stdout || greedy.stderr, 200_000);
  assert.equal(greedy.stderr, '');
  const honest = run('siege-honest.js');

  const peak = { processMiB: 0, socketsMiB: 0, togetherMiB: 0 };
  while (honest.child.exitCode === null) {
    const processMiB = Math.round(memoryKiB(daemon.child.pid) / 1024);
    const socketsMiB = Math.round(queuedBytes(port) / MIB);
    const now = { processMiB, socketsMiB, togetherMiB: processMiB + socketsMiB };
    for (const name of Object.keys(peak)) peak[name] = Math.max(peak[name], now[name]);
    await sleep(1000);
  }
  assert.equal(await honest.exited, 0, honest.stderr);
  assert.equal(greedy.child.exitCode, null, `the siege ended early: ${greedy.stderr}`);
  const metrics = Object.entries(await daemon.metrics());
  const strain = Object.fromEntries(
    metrics.filter(
      ([name, value]) => value > 0 && /^(displacements|refusals|budget_pace)/.test(name),
    ),
  );
  const result = JSON.parse(honest.stdout);
  console.log({ addresses, seconds, ...result, peak, strain });

  assert.ok(result.succeeded >= 0.999 * result.operations, '99.9% of honest operations succeed');
  assert.equal(result.circuitsCut, 0, 'no honest circuit is cut');
  assert.ok(peak.togetherMiB < 1024, 'process and sockets stay under 1 GiB');
  for (const table of [
    'connections',
    'world_records',
    'namespaces',
    'presence_records',
    'buffers',
  ]) {
    assert.ok(strain[`displacements_total{table="${table}"}`], `the siege filled ${table}`);
  }
  assert.ok(strain.budget_pace_bytes_per_second, "the siege reached the budget's line");
  assert.deepEqual(
    daemon.logs().filter(({ level }) => level >= 50),
    [],
  );
  console.log('the siege was withstood');
});
