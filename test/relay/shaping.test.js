import t from 'tap';
import { circuitBetween } from '../support/admin.js';
import { startOnFakeClock } from '../support/in-process.js';
import { sleep, until } from '../support/wait.js';

/** Moves the clock in the shaper's own steps, and lets the sockets catch up after each. */
async function pass(clock, ms) {
  for (let left = ms; left > 0; left -= 10) {
    clock.advance(10);
    await sleep(1);
  }
  await sleep(50);
}

t.test('a circuit keeps to its rate, both directions together, and loses nothing', async (t) => {
  const { net, clock, relay } = await startOnFakeClock(t, { circuit_bytes_per_second: 20_000 });
  const { host, caller } = await net.circuit();
  const { traffic } = relay.circuits;
  for (const wire of [host, caller]) wire.socket.end(Buffer.alloc(30_000, 7));
  await until(() => traffic.toHost + traffic.toCaller > 0);
  await pass(clock, 2000);
  const sum = traffic.toHost + traffic.toCaller;
  t.ok(sum > 40_000 && sum <= 50_000, `${sum} bytes: two seconds' worth and the burst`);
  t.ok(Math.min(traffic.toHost, traffic.toCaller) > 18_000, 'neither direction starves');
  await pass(clock, 1000);
  for (const wire of [host, caller]) t.same(await wire.rest(), Buffer.alloc(30_000, 7));
});

t.test("bulk circuits share the relay's rate, and a chatty one gets through", async (t) => {
  const { net, clock } = await startOnFakeClock(t, { relay_bytes_per_second: 400_000 });
  const [chatty, ...bulk] = await Promise.all([0, 1, 2].map(() => net.circuit()));
  for (const { caller } of bulk) caller.write(Buffer.alloc(4 << 20));
  await pass(clock, 100);
  const before = bulk.map(({ host }) => host.buffered);
  for (let i = 0; i < 10; i++) {
    chatty.caller.write('ping');
    await sleep(20);
    await pass(clock, 30);
    t.equal(chatty.host.buffered, 4 * (i + 1));
  }
  await pass(clock, 700);
  const gained = bulk.map(({ host }, i) => host.buffered - before[i]);
  t.ok(
    gained.every((bytes) => bytes > 180_000 && bytes < 220_000),
    `${gained}`,
  );
});

t.test("a host's guests share its part by address, however many circuits each has", async (t) => {
  const { net, clock } = await startOnFakeClock(t, { relay_bytes_per_second: 400_000 });
  const guests = ['127.0.0.3', ...Array(8).fill('127.0.0.4')];
  const circuits = await Promise.all(guests.map((from) => circuitBetween(net, from, '127.0.0.2')));
  for (const { host } of circuits) host.write(Buffer.alloc(1 << 20));
  await pass(clock, 1000);
  const [{ caller: light }] = circuits;
  const before = light.buffered;
  await pass(clock, 1000);
  const gained = light.buffered - before;
  t.ok(gained > 170_000 && gained < 220_000, `${gained}`);
});

t.test('waiting for the shaper is not idleness', async (t) => {
  const settings = { relay_bytes_per_second: 1, circuit_idle_timeout_seconds: 1 };
  const { net, clock, relay } = await startOnFakeClock(t, settings);
  const circuits = await Promise.all([0, 1, 2, 3].map(() => net.circuit()));
  for (const { caller } of circuits) caller.write(Buffer.alloc(100));
  await sleep(100);
  clock.advance(20_000);
  t.equal(relay.circuits.size, 4);
});

t.test('what the shaper holds still arrives after its sender is lost', async (t) => {
  const { net, clock, server, activity } = await startOnFakeClock(t, {
    circuit_bytes_per_second: 20_000,
  });
  const { host, caller } = await net.circuit();
  for (const piece of [15_000, 5000]) {
    caller.write(Buffer.alloc(piece, 1));
    await sleep(50);
  }
  caller.close();
  // The daemon notices that the caller is gone only when it writes to it.
  await until(() => {
    host.write('.');
    clock.advance(10);
    return server.connections === 1;
  });
  await pass(clock, 1000);
  t.same(await host.rest(), Buffer.alloc(20_000, 1));
  t.equal(activity.circuitEnds.error, 1);
});

t.test('the pace goes by all that is billed, and a rate setting by payload', async (t) => {
  async function ratesWith(settings) {
    const paced = { relay_monthly_bytes: 400e9, budget_counts: 'both', ...settings };
    const { net, clock, relay } = await startOnFakeClock(t, paced);
    relay.budget.setUsed(400e9 - 100 * (relay.budget.period.endMs - clock.wallMs()));
    const { host, caller } = await net.circuit();
    const flood = setInterval(
      () => caller.socket.writableLength || caller.write(Buffer.alloc(2000)),
      1,
    );
    t.teardown(() => clearInterval(flood));
    await pass(clock, 3000);
    const before = host.buffered;
    await pass(clock, 6000);
    return (host.buffered - before) / 6 / relay.budget.pace;
  }
  const ofPace = await ratesWith({});
  t.ok(ofPace > 0.38 && ofPace < 0.52, `payload is ${ofPace} of a pace of 100 kB/s`);
  const ofSetting = await ratesWith({ relay_bytes_per_second: 20_000 });
  t.ok(ofSetting > 0.14 && ofSetting < 0.21, `payload is ${ofSetting} of it`);
});
