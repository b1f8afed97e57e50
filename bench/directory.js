// Workloads on the directory. Each takes a subject and resolves to its figures.
import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { cpus } from 'node:os';
import {
  BINARY,
  execute,
  inProject,
  launch,
  memoryKiB,
  startBinary,
} from '../test/support/binary.js';
import { newId, newNamespace } from '../test/support/records.js';
import { loopbackHost } from '../test/support/script.js';
import { sleep, until } from '../test/support/wait.js';
import { bulk } from './circuits.js';
import { cpuPer, cpuUs, echoing, quantile, repeat, roundTripUs } from './measure.js';
import { discovery, many, registration, sendAll } from './requests.js';

const costOf = (subject, packets, options) =>
  cpuPer(packets.length, subject, () => sendAll(subject, packets, options));

export async function directory(subject) {
  const [warm, small, large] = many(3, () => newNamespace());
  await sendAll(
    subject,
    many(2020, (i) => registration(i < 20 ? small : warm)),
  );
  const registerUs = await costOf(
    subject,
    many(5000, () => registration(large)),
  );
  async function discoverUs(namespace) {
    await sendAll(subject, Array(500).fill(discovery(namespace)));
    return costOf(subject, Array(3000).fill(discovery(namespace)));
  }
  return {
    registerUs,
    discover20Us: await discoverUs(small),
    discover5000Us: await discoverUs(large),
  };
}

/** A ping every millisecond or so, for as long as `goesOn` holds. */
async function p99Ms(circuit, goesOn) {
  const samples = [];
  while (goesOn()) samples.push(await sleep(1).then(() => roundTripUs(circuit)));
  return quantile(samples, 0.99) / 1000;
}

/** Keeps the daemon's event loop and this one on a core each, or the wait would be the scheduler's. */
async function separateCores(t, subject) {
  const pin = (cores, pid) => execute('taskset', ['-pc', cores, `${pid}`]);
  await Promise.all([pin('0', subject.pid), pin('1', process.pid)]);
  t.teardown(() => pin(`0-${cpus().length - 1}`, process.pid));
}

export async function flood(subject, t) {
  await separateCores(t, subject);
  const circuit = await echoing(subject);
  await repeat(2000, () => roundTripUs(circuit));
  async function during(perConnection) {
    const args = [inProject('bench/flood.js'), `${subject.port}`, `${perConnection}`];
    // The flood gets only what this process leaves of its core.
    const flooder = launch(t, ['chrt', '--idle', '0', process.execPath, ...args]);
    await until(() => flooder.stdout);
    const result = await p99Ms(circuit, () => flooder.child.exitCode === null);
    if ((await flooder.exited) !== 0) throw new Error(flooder.stderr);
    return result;
  }
  return { floodP99Ms: await during(1), pipelinedFloodP99Ms: await during(100) };
}

/** Grows 50 worlds from 20,000 records to 200,000, which then all lapse in the same millisecond. */
export async function scale(subject, t) {
  const worlds = many(50, () => newNamespace());
  const expiresAtMs = Date.now() + 150_000;
  const members = [];
  const refresh = ([world, id]) => registration(world, { id, expiresAtMs });
  const someRefresh = () => refresh(members[Math.floor(Math.random() * members.length)]);
  const brief = (i) => registration(worlds[i % 50], { expiresAtMs: Date.now() + 1000 });
  // No address may come to hold enough to be displaced, or the full table would refuse nobody.
  let hosts = 16_384;
  const unusedHost = () => loopbackHost(hosts++);
  async function growTo(records) {
    const added = many(records - members.length, (i) => [worlds[i % 50], newId()]);
    for (const member of added) members.push(member);
    await sendAll(subject, added.map(refresh), { perConnection: 50, from: unusedHost });
  }
  // Registrations are half refreshes and half newcomers that lapse; a tenth of the rest is refreshes.
  const costs = async () => [
    await costOf(
      subject,
      many(20_000, (i) => (i % 2 ? someRefresh() : brief(i >> 1))),
    ),
    await costOf(
      subject,
      many(20_000, (i) => (i % 10 ? discovery(worlds[i % 50]) : someRefresh())),
    ),
  ];
  await growTo(20_000);
  await costs();
  const few = await costs();
  const fewKiB = memoryKiB(subject.pid);
  await growTo(196_000);
  const lots = await costs();
  await sleep(1000);
  await growTo(200_000);
  if (Date.now() > expiresAtMs - 10_000)
    throw new Error('this machine is too slow for the scale workload');
  const perRecordKiB = (memoryKiB(subject.pid) - fewKiB) / 180_000;
  await sendAll(subject, many(4000, brief), { refused: true });
  const refusalUs = await costOf(subject, many(4000, brief), { refused: true });

  await separateCores(t, subject);
  const circuit = await echoing(subject);
  await repeat(2000, () => roundTripUs(circuit));
  await sleep(expiresAtMs - Date.now());
  return {
    registerGrowth: lots[0] / few[0],
    discoverGrowth: lots[1] / few[1],
    perRecordKiB,
    refusalToAdmission: refusalUs / lots[0],
    lapseP99Ms: await p99Ms(circuit, () => Date.now() < expiresAtMs + 3500),
  };
}

/**
 * Fills two directories from addresses that hold 400 records each, and lets newcomers displace them.
 * The two take turns, so that both see the same noise.
 */
export async function full(_subject, t) {
  const worlds = many(50, () => newNamespace());
  const newcomers = (count) => many(count, (i) => registration(worlds[i % 50]));
  const heavy = (n) => `127.2.${n >> 7}.${1 + (n % 128)}`;
  const sides = [];
  for (const records of [20_000, 200_000]) {
    const { child, port } = await startBinary(t, { max_records: records, per_ip_request_quota: 0 });
    sides.push({ pid: child.pid, port, records });
  }
  const filling = newcomers(200_000);
  for (const side of sides)
    await sendAll(side, filling.slice(0, side.records), { perConnection: 400, from: heavy });
  // Each kind has its own phase, and is charged all of it, so that none pays for another's garbage.
  async function growth(packetsFor) {
    async function alternate(turns) {
      for (let turn = 0; turn < turns; turn++)
        for (const side of sides) await sendAll(side, packetsFor(side));
    }
    await alternate(8);
    const before = sides.map(({ pid }) => cpuUs(pid));
    await alternate(32);
    const [few, lots] = sides.map(({ pid }, i) => cpuUs(pid) - before[i]);
    return lots / few;
  }
  // Only a first page of the default size is cached.
  const firstPage = (i) => discovery(worlds[i % 50], 0, 49);
  const anyPage = (records) => (i) => discovery(worlds[i % 50], randomInt(1, records / 50 - 50));
  return {
    anyPageGrowth: await growth(({ records }) => many(500, anyPage(records))),
    firstPageGrowth: await growth(() => many(500, firstPage)),
    displaceGrowth: await growth(() => newcomers(400)),
  };
}

/** A larger heap must not make relaying dearer. */
export async function loaded(subject) {
  const worlds = many(20, () => newNamespace());
  const empty = await bulk(subject);
  await sendAll(
    subject,
    many(20_000, (i) => registration(worlds[i % 20])),
    { perConnection: 50 },
  );
  return { loadedBulkGrowth: (await bulk(subject)).cpuPerMiBUs / empty.cpuPerMiBUs };
}

/** Reads too small to free by hand are left to the garbage collector, which a larger heap slows. */
export async function messages(subject) {
  const worlds = many(20, () => newNamespace());
  const records = many(3000, (i) => registration(worlds[i % 20]));
  await sendAll(subject, records, { perConnection: 50 });
  const circuits = await repeat(16, () => echoing(subject));
  const message = Buffer.alloc(16_384);
  function echo(circuit) {
    circuit.write(message);
    return once(circuit, 'data');
  }
  const rally = (count) => Promise.all(circuits.map((near) => repeat(count, () => echo(near))));
  await rally(200);
  return { loadedMessageUs: await cpuPer(16 * 1500 * 2, subject, () => rally(1500)) };
}

export async function healthcheck({ route }) {
  async function wallMs(...args) {
    const startedMs = performance.now();
    if ((await execute(process.execPath, args)).code !== 0) throw new Error(`${args} failed`);
    return performance.now() - startedMs;
  }
  const pairs = await repeat(20, async () => [
    await wallMs(BINARY, '--healthcheck', route),
    await wallMs('-e', '0'),
  ]);
  const [checkMs, nodeMs] = [0, 1].map((side) =>
    quantile(
      pairs.map((pair) => pair[side]),
      0.5,
    ),
  );
  return { healthcheckToNode: checkMs / nodeMs };
}
