import t from 'tap';
import { u32, u64 } from '#dist/wire/bytes.js';
import { field, listElement } from '#dist/wire/fields.js';
import { FrameReader } from '#dist/wire/frame-reader.js';
import { encodePacket } from '#dist/wire/frame.js';
import { KIND } from '#dist/wire/message-types.js';
import { decodeMessage, encodeMessage, withGoSignal } from '#dist/wire/messages.js';
import { decodePeerRecord, decodeServiceRecord } from '#dist/wire/records.js';
import { tryDecode } from '#dist/wire/rules.js';
import { composite, verifiedReplacements } from '#dist/wire/services.js';
import { CAPABILITIES, entry, newId, newNamespace, newSigner } from '../support/records.js';
import { signedPeer, signedService } from '../support/records.js';

const hex = (text) => Buffer.from(text.replaceAll(' ', ''), 'hex');
const frameOf = (type, ...fields) => encodePacket(KIND[type], fields).subarray(4);
const verdict = (frame) => tryDecode(() => decodeMessage(frame)).reason ?? 'decoded';
const genesis = field.bytes(2, Buffer.of(9));

t.test('a message is laid out as prefix, header and every field', async (t) => {
  const packet = encodeMessage('observed', { peer: 'ab'.repeat(16), route: '' });
  const expected = `00000034 4e445232 0002 002b 0004 0000000000000000 0000001e
    0001 06 00000010 ${'ab'.repeat(16)} 0002 07 00000000`;
  t.same(packet, hex(expected.replace('\n', '')));
});

t.test('absent fields read as zero, and unknown ones are skipped', async (t) => {
  const { body } = decodeMessage(frameOf('discover', field.text(900, 'later')));
  t.strictSame(body, { namespace: '0'.repeat(32), cursor: 0, limit: 0 });
});

t.test('each broken frame is refused under its reason', async (t) => {
  const candidate = (...fields) => field.list(5, [listElement(fields)]);
  const malformed = {
    'an unknown type': frameOf('discover', hex('0009 0a 00000000')),
    'type zero': frameOf('discover', hex('0009 00 00000000')),
    'a wrong width': frameOf('discover', hex('0003 03 00000002 0000')),
    'a wrong width under an unknown id': frameOf('discover', hex('0009 04 00000001 00')),
    'a wrong type': frameOf('discover', field.u16(3, 1)),
    'a repeated id': frameOf('discover', field.u32(3, 1), field.u32(3, 1)),
    'bytes left over': frameOf('discover', field.u32(3, 1), Buffer.of(0)),
    'a field cut short': frameOf('discover', hex('0002 06 00000005 00')),
    'a body longer than stated': Buffer.concat([frameOf('discover'), field.u32(3, 1)]),
    'a bool of 2': frameOf('reservation', hex('0001 05 00000001 02')),
    'text that is not UTF-8': frameOf('observed', hex('0002 07 00000002 c328')),
    'a false list count': frameOf('peers', hex('0002 09 00000004 7fffffff')),
    'bytes behind a list': frameOf('peers', hex('0002 09 00000005 00000000 00')),
    'a call with no genesis hash': frameOf('connect'),
    'a candidate with no kind': frameOf('punch', genesis, candidate(field.text(2, 'a'))),
    'a go-signal of 2^63': frameOf('punch', genesis, field.u64(6, 2n ** 63n)),
    'no magic': Buffer.from('GET / HTTP/1.1\r\nHost: a\r\n\r\n'),
  };
  for (const [name, frame] of Object.entries(malformed)) t.equal(verdict(frame), 'malformed', name);
  t.equal(verdict(hex('0026 0001 0102')), 'old-protocol');
  t.equal(verdict(frameOf('reserve', field.bytes(2, Buffer.alloc(256)))), 'decoded');
  t.equal(verdict(frameOf('reserve', field.bytes(2, Buffer.alloc(257)))), 'too-large');
});

t.test('a record that Java could not decode is malformed', async (t) => {
  const record = (changes, ns = newNamespace()) => signedPeer(newSigner(), ns, changes).record;
  const withCapabilities = (changes) => record({ capabilities: { ...CAPABILITIES, ...changes } });
  const altered = (at, value) => record().fill(value, at, at + 1);
  const cases = {
    'roles out of order': withCapabilities({ roles: [2, 1] }),
    'a repeated role': withCapabilities({ roles: [2, 2] }),
    'role 8': withCapabilities({ roles: [8] }),
    'acceptsWorker 2': withCapabilities({ acceptsWorker: 2 }),
    'a latency of 2^31': withCapabilities({ latencyMs: 2 ** 31 }),
    'an empty genesis hash': record({}, newNamespace(0)),
    'another version': altered(3, 2),
    'event 3': altered(124, 3),
    'candidate kind 5': altered(133, 5),
    'a trailing byte': Buffer.concat([record(), Buffer.of(0)]),
    'a missing byte': record().subarray(0, -1),
  };
  for (const [name, bytes] of Object.entries(cases)) {
    t.equal(tryDecode(() => decodePeerRecord(bytes)).reason, 'malformed', name);
  }
  const odd = withCapabilities({ memoryBytes: 2n ** 64n - 1n, reliability: NaN });
  t.equal(decodePeerRecord(odd).capabilities.memoryBytes, 2n ** 64n - 1n, 'any memory will do');
});

t.test('counters and times that a service writes fit Java types', async (t) => {
  const { record } = signedService(newSigner(), { maxSessions: 2 ** 40 });
  t.equal(decodeServiceRecord(record).maxSessions, 2 ** 31 - 1);
  t.same(u64(2 ** 64), hex('7fffffffffffffff'));
});

t.test('a new go-signal leaves every other field, known or not', async (t) => {
  const before = [genesis, field.uuid(3, newId())];
  const after = [field.text(40, 'newer')];
  const expected = frameOf('punch', ...before, field.u64(6, 99), ...after);
  for (const old of [[], [field.u64(6, 1)]]) {
    t.same(withGoSignal(frameOf('punch', ...before, ...old, ...after), 99).subarray(4), expected);
  }
});

t.test(
  'a frame that arrives a byte at a time is copied a logarithmic number of times',
  async (t) => {
    const reader = new FrameReader();
    reader.push(u32(100_000));
    t.equal(reader.heldBytes, 4, 'the prefix alone allocates nothing');
    const capacities = new Set();
    while (!reader.hasFrame) {
      reader.push(Buffer.of(7));
      capacities.add(reader.heldBytes);
    }
    t.ok(capacities.size < 20);
    t.same(reader.takeFrame(), Buffer.alloc(100_000, 7));
    t.equal(reader.heldBytes, 0);
  },
);

t.test('the composite is worked out in integers, each term capped', async (t) => {
  const score = { availability: 980, rttP95Ms: 90, capacity: 900, freshness: 1000 };
  t.equal(composite(score), 954);
  t.equal(composite({ ...score, rttP95Ms: 0 }), 672);
  t.equal(composite({ ...score, rttP95Ms: 1500, availability: 9999 }), 680);
});

t.test('replacements are live, genuine relays other than this one, best first', async (t) => {
  const self = newSigner();
  const twice = newSigner();
  const best = { availability: 1000 };
  const entries = [
    entry('twice:1', { signer: twice, score: { availability: 1 } }),
    entry('twice:2', { signer: twice, score: { availability: 200 } }),
    entry('good:1'),
    entry('self:1', { signer: self, score: best }),
    entry('tracker:1', { kind: 'tracker', score: best }),
    entry('draining:1', { lifecycle: 'draining', score: best }),
    entry('expired:1', { expiresAtMs: 1, score: best }),
    { ...entry('forged:1', { signer: twice, score: best }), signature: Buffer.alloc(64) },
    { ...entry('noise:1'), record: Buffer.of(1) },
  ];
  const routes = (list) =>
    verifiedReplacements(list, self, Date.now()).map((r) => r.service.routes[0]);
  t.strictSame(routes(entries), ['good:1', 'twice:2']);
  t.equal(routes(Array.from({ length: 20 }, () => entry('many:1'))).length, 16);

  const unreadable = entry('overflow:1', { score: { reporters: 2 ** 31 } });
  const ack = { accepted: true, nextAnnounceAfterSeconds: 1, reason: '' };
  const packet = encodeMessage('announceAck', { ...ack, entries: [unreadable, entries[2]] });
  t.strictSame(routes(decodeMessage(packet.subarray(4)).body.entries), ['good:1']);
});
