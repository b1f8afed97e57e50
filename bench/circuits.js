// Workloads on circuits. Each takes a subject and resolves to its figures.
import { once } from 'node:events';
import { memoryKiB } from '../test/support/binary.js';
import { inParallel, sleep } from '../test/support/wait.js';
import { cpuPer, echoing, quantile, repeat, roundTripUs } from './measure.js';

export async function bulk(subject) {
  const [near, far] = await subject.circuit();
  const block = Buffer.alloc(1 << 20, 1);
  let received = 0;
  let check = () => {};
  far.on('data', (chunk) => check((received += chunk.length)));
  async function send(mebibytes) {
    const goal = received + mebibytes * block.length;
    const arrived = new Promise((resolve) => (check = (bytes) => bytes === goal && resolve()));
    await repeat(mebibytes, () => near.write(block) || once(near, 'drain'));
    await arrived;
  }
  const { mebibytes = 1024 } = subject;
  await send(mebibytes / 8);
  return { cpuPerMiBUs: await cpuPer(mebibytes, subject, () => send(mebibytes)) };
}

export async function chatter(subject) {
  const circuits = await repeat(32, () => echoing(subject));
  const rally = (count) =>
    Promise.all(circuits.map((near) => repeat(count, () => roundTripUs(near))));
  await rally(200);
  return {
    cpuPerMessageUs: await cpuPer(32 * 600 * 2, subject, () => rally(600)),
    roundTripUs: quantile(await repeat(2000, () => roundTripUs(circuits[0])), 0.5),
  };
}

/** A length and then its body, as Java writes them. Nagle's algorithm would hold the body back. */
export async function split(subject) {
  const [near, far] = await subject.circuit();
  let received = 0;
  far.on('data', (chunk) => (received += chunk.length) % 132 === 0 && far.write('.'));
  const waits = await repeat(100, async () => {
    near.write(Buffer.alloc(4));
    await sleep(1);
    return roundTripUs(near);
  });
  return { splitRequestUs: quantile(waits, 0.5) };
}

export async function memory(subject) {
  await sleep(500);
  const atRest = memoryKiB(subject.pid);
  await inParallel(16, 5000, subject.reserve);
  const reserved = memoryKiB(subject.pid);
  await inParallel(16, 2000, async () => {
    const ends = await subject.circuit();
    for (const end of ends) end.write(Buffer.alloc(16_384));
    await Promise.all(ends.map((end) => once(end, 'data')));
  });
  return {
    atRestMiB: atRest / 1024,
    perReservationKiB: (reserved - atRest) / 5000,
    perCircuitKiB: (memoryKiB(subject.pid) - reserved) / 2000,
  };
}

/** From the dial to the host having the circuit. The CPU time includes the reservation and the close. */
export async function calls(subject) {
  async function call() {
    const ends = await subject.circuit(() => sleep(3));
    await Promise.all(ends.map((end) => once(end.end('.').resume(), 'close')));
    return ends.setUpUs;
  }
  await repeat(1000, call);
  let times;
  const cpuPerCallUs = await cpuPer(500, subject, async () => (times = await repeat(500, call)));
  return { cpuPerCallUs, callSetUpUs: quantile(times, 0.5) };
}
