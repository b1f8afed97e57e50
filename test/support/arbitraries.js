// Valid values of everything on the wire.
import fc from 'fast-check';
import { CANDIDATE_KINDS } from '#dist/wire/records.js';

const object = (shape) => fc.record(shape, { noNullPrototype: true });
const bytes = (minLength, maxLength) =>
  fc.uint8Array({ minLength, maxLength }).map((b) => Buffer.from(b));
const hex = (least, most) => bytes(least, most).map((b) => b.toString('hex'));
const few = (item) => fc.array(item, { maxLength: 3 });
const each = (names, item) => Object.fromEntries(names.split(' ').map((name) => [name, item]));
const id = hex(16, 16);
const namespace = hex(17, 272);
const blob = bytes(0, 64);
const int = fc.nat();
const long = fc.maxSafeNat();
const text = fc.string({ unit: 'binary' });
const u64 = fc.bigInt(0n, 2n ** 64n - 1n);

const candidates = few(
  object({ kind: fc.constantFrom(...CANDIDATE_KINDS), address: text, priority: int }),
);
const signed = { record: blob, signature: blob };
const pair = { namespace, source: id, target: id };
const score = object(
  each('availability rttP50Ms rttP95Ms capacity freshness reporters composite', int),
);
const entries = few(object({ ...signed, score }));

const BODIES = {
  register: signed,
  discover: { namespace, cursor: fc.nat(2 ** 32 - 1), limit: int },
  peers: { nextCursor: int, records: few(object(signed)) },
  reserve: { namespace, peer: id },
  reservation: {
    ...each('expiresAtMs maxBytes maxDurationMs', long),
    ...{ accepted: fc.boolean(), route: text, proof: blob, reason: text },
  },
  connect: pair,
  incoming: { ...pair, proof: blob },
  punch: { ...pair, candidates, goSignalMs: long },
  observed: { peer: id, route: text },
  announce: signed,
  announceAck: { accepted: fc.boolean(), nextAnnounceAfterSeconds: int, reason: text, entries },
  drainNotice: { ...signed, entries, reason: text },
  nack: { kind: fc.nat(65_535), code: fc.nat(65_535), correlation: u64, detail: text },
};

export const messages = fc.oneof(
  ...Object.entries(BODIES).map(([type, body]) =>
    object({ type: fc.constant(type), body: object(body) }),
  ),
);

export const peerRecords = object({
  namespace,
  id,
  publicKey: blob,
  event: fc.constantFrom('register', 'refresh', 'unregister'),
  candidates,
  capabilities: object({
    ...each('cores latencyMs maxPrimaryRegions maxValidatorRegions', int),
    memoryBytes: u64,
    reliability: fc.double(),
    acceptsWorker: fc.boolean(),
    roles: fc.subarray([0, 1, 2, 3, 4, 5, 6, 7]),
  }),
  ...each('issuedAtMs expiresAtMs', long),
});

export const serviceRecords = object({
  id,
  publicKey: blob,
  kind: fc.constantFrom('rendezvous', 'tracker'),
  lifecycle: fc.constantFrom('starting', 'serving', 'draining', 'stopped'),
  networkId: id,
  routes: few(text),
  version: text,
  ...each('activeSessions maxSessions activeCircuits maxCircuits rejectedLastWindow', int),
  ...each('issuedAtMs expiresAtMs drainDeadlineMs', long),
});
