// Random runs against the real daemon, on real sockets, compared with the model after each step.
import assert from 'node:assert/strict';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import fc from 'fast-check';
import t from 'tap';
import { decodeBody, encodeMessage } from '#dist/wire/messages.js';
import { decodePeerRecord } from '#dist/wire/records.js';
import { FakeClock } from '../support/fake-clock.js';
import { startOnFakeClock } from '../support/in-process.js';
import { Model } from '../support/model.js';
import { newSigner, signedPeer, signedService } from '../support/records.js';
import { REQUEST } from '../support/wire.js';

const SETTINGS = {
  max_records_per_namespace: 2,
  max_namespaces: 2,
  max_records: 40,
  registration_ttl_seconds: 20,
  reservation_ttl_seconds: 15,
  circuit_idle_timeout_seconds: 9999,
  reservation_max_duration_seconds: 9999,
  drain_grace_seconds: 9999,
};
const WORLDS = ['a', 'b', 'c'].map((digit) => digit.repeat(34));
const SIGNERS = [newSigner(), newSigner()];
const DRAIN_NOTICE = encodeMessage('drainNotice', {
  ...signedService(newSigner()),
  entries: [],
  reason: '',
});
const idOf = (number) => `${number}`.padStart(32, '0');

// Skewed toward one world and one id, so that the steps of a run meet.
const mostly = (...values) => fc.constantFrom(values[0], values[0], values[0], ...values);
const target = {
  ns: mostly(...WORLDS),
  id: mostly(...[1, 2, 3].map(idOf)),
  from: mostly('127.0.0.2', '127.0.0.3', '127.0.0.4'),
};
const step = (weight, op, shape = {}) => ({
  weight,
  arbitrary: fc.record({ op: fc.constant(op), ...shape }),
});
const steps = fc.oneof(
  step(10, 'register', {
    ...target,
    key: mostly(0, 1),
    leaving: mostly(false, true),
    ageMs: mostly(0, 1000),
    lifeMs: mostly(60_000, 500, 4000),
  }),
  step(10, 'reserve', target),
  step(10, 'dial', target),
  step(4, 'reset', { pick: fc.nat() }),
  step(7, 'advance', { ms: fc.constantFrom(1, 1000, 4999, 5000, 10_000) }),
  step(1, 'drain'),
);

/** Follows one connection, and keeps `wire.outcome` in the model's words. */
async function follow(wire) {
  const opening = await wire.read(4);
  if (opening.toString() === 'hey!') wire.outcome = 'answered';
  else if (opening.length > 0) wire.outcome = /draining|no-reservation/.exec(await wire.rest())[0];
  if (wire.outcome === 'answered') await wire.rest().then(() => (wire.outcome = 'closed'));
}

async function followHost(wire) {
  for (let message; (message = await wire.next());) {
    if (message.type === 'reservation') wire.outcome = message.reason || 'reserved';
    if (message.type === 'drainNotice') wire.outcome = 'sent away';
    if (message.type === 'incoming')
      wire.write('hey!').outcome = `called by ${Number(message.source)}`;
  }
  if (/^(reserved|called)/.test(wire.outcome)) wire.outcome = 'closed';
}

async function run(script) {
  const cleanUps = [];
  const rig = await startOnFakeClock(
    { teardown: (fn) => cleanUps.unshift(fn) },
    SETTINGS,
    new FakeClock(1e6),
  );
  const { net, clock } = rig;
  const model = new Model(rig.settings);
  const wires = new Map();
  const actions = {
    async register(_, { ns, id, key, from, leaving, ageMs, lifeMs }) {
      const issuedAtMs = clock.wallMs() - ageMs;
      const record = {
        id,
        issuedAtMs,
        expiresAtMs: issuedAtMs + lifeMs,
        event: leaving ? 'unregister' : 'register',
      };
      const expected = model.register({
        ns,
        id,
        key,
        from,
        leaving,
        lifeMs,
        issuedAtMs: model.nowMs - ageMs,
      });
      assert.equal(await net.register(signedPeer(SIGNERS[key], ns, record), from), expected);
    },
    async reserve(number, { ns, id, from }) {
      model.reserve(number, { ns, id, from });
      wires.set(
        number,
        (await net.open(from)).send('reserve', { namespace: ns, peer: id }, REQUEST),
      );
      void followHost(wires.get(number));
    },
    async dial(number, { ns, id, from }) {
      model.dial(number, { ns, id, from });
      wires.set(
        number,
        Object.assign(await net.dial(ns, id, from, idOf(number)), { outcome: 'waiting' }),
      );
      void follow(wires.get(number));
    },
    reset(_, { pick }) {
      const number = [...wires.keys()][pick % wires.size];
      model.reset(number);
      wires.get(number)?.socket.resetAndDestroy();
      wires.delete(number);
    },
    advance(_, { ms }) {
      model.advance(ms);
      clock.advance(ms);
    },
    drain() {
      model.drain();
      rig.relay.drain(DRAIN_NOTICE);
      rig.relay.closeHolders();
    },
  };
  try {
    for (const [number, action] of script.entries()) {
      await actions[action.op](number, action);
      await agree(rig, model, wires);
    }
    net.hangUp();
    await settlesTo(
      () => Object.values(rig.status().sizes).filter(Boolean),
      [],
      () => {
        clock.skip(86_400_000);
        clock.advance(0);
      },
    );
  } finally {
    for (const cleanUp of cleanUps) await cleanUp();
  }
}

async function settlesTo(read, expected, betweenPolls = () => {}) {
  const endMs = Date.now() + 5000;
  while (!isDeepStrictEqual(read(), expected) && Date.now() < endMs) {
    betweenPolls();
    await nextTurn();
  }
  assert.deepEqual(read(), expected);
}

async function agree({ status, directory }, model, wires) {
  const hosts = model.reservations.filter((each) => !each.superseded).map(({ ns, id }) => ns + id);
  const expected = {
    records: model.leases.length,
    namespaces: new Set(model.leases.map(({ ns }) => ns)).size,
    reservations: model.reservations.length,
    lines: new Set(hosts).size,
    waitingCalls: model.waiting.length,
    circuits: model.circuits.length,
  };
  for (const ns of WORLDS) {
    const page = () => decodeBody('peers', directory.page(ns, 0, 0).subarray(4));
    const listedIds = () => page().records.map(({ record }) => decodePeerRecord(record).id);
    // A world has two records at most, and any two are in order of id.
    const liveIds = model.leases.filter((lease) => lease.ns === ns).map(({ id }) => id);
    await settlesTo(listedIds, liveIds.sort());
  }
  await settlesTo(
    () => Object.keys(expected).map((name) => status().sizes[name]),
    Object.values(expected),
  );
  await settlesTo(
    () => new Map([...wires].map(([number, wire]) => [number, wire.outcome])),
    model.outcomes,
  );
}

t.test('the daemon does what the model does, and ends with every table empty', async (t) => {
  const property = fc.asyncProperty(
    fc.array(steps, { minLength: 10, maxLength: 50, size: 'max' }),
    run,
  );
  await t.resolves(fc.assert(property, { seed: 4, numRuns: 120, endOnFailure: true }));
});
