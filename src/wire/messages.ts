// Each message's fields, read and written side by side.
import { Fields, field, listElement } from './fields.js';
import { encodePacket, readBody, readHeader, type Envelope } from './frame.js';
import { genesisHashOf, namespaceOf, networkIdOf, type Namespace, type NodeId } from './ids.js';
import { KIND } from './message-types.js';
import type { Bodies, Entry, Message, MessageType, Pair } from './message-types.js';
import { CANDIDATE_KINDS, type Candidate, type Signed } from './records.js';
import { WireError, tryDecode, genesisHash, javaInt, enumValue } from './rules.js';

interface Codec<T> {
  read: (fields: Fields) => T;
  write: (value: T) => Buffer[];
}

const readScope = (f: Fields, reachesPeers: boolean): Namespace =>
  namespaceOf(f.uuid(1), genesisHash(f.bytes(2), reachesPeers));
const writeScope = (namespace: Namespace): Buffer[] => [
  field.uuid(1, networkIdOf(namespace)),
  field.bytes(2, genesisHashOf(namespace)),
];

const readList = <T>(f: Fields, id: number, codec: Codec<T>): T[] =>
  f.list(id, (element) => codec.read(new Fields(element)));
const writeList = <T>(id: number, items: readonly T[], codec: Codec<T>): Buffer =>
  field.list(
    id,
    items.map((item) => listElement(codec.write(item))),
  );

const signed: Codec<Signed> = {
  read: (f) => ({ record: f.bytes(1), signature: f.bytes(2) }),
  write: (m) => [field.bytes(1, m.record), field.bytes(2, m.signature)],
};

const pair: Codec<Pair> = {
  read: (f) => ({
    namespace: readScope(f, true),
    source: f.uuid(3) as NodeId,
    target: f.uuid(4) as NodeId,
  }),
  write: (m) => [...writeScope(m.namespace), field.uuid(3, m.source), field.uuid(4, m.target)],
};

/** Candidate kinds count from 1 in a PunchSync, and from 0 in a record. */
const punchCandidate: Codec<Candidate> = {
  read: (f) => ({
    kind: enumValue(CANDIDATE_KINDS, f.u16(1) - 1),
    address: f.text(2),
    priority: javaInt(f.u32(3)),
  }),
  write: (m) => [
    field.u16(1, CANDIDATE_KINDS.indexOf(m.kind) + 1),
    field.text(2, m.address),
    field.u32(3, m.priority),
  ],
};

const entry: Codec<Entry> = {
  read(f) {
    if (!f.has(3)) throw new WireError('an entry has no score');
    const score = f.nested(3);
    const int = (id: number): number => javaInt(score.u32(id));
    return {
      ...signed.read(f),
      score: {
        availability: int(1),
        rttP50Ms: int(2),
        rttP95Ms: int(3),
        capacity: int(4),
        freshness: int(5),
        reporters: int(6),
        composite: int(7),
      },
    };
  },
  write: ({ score, ...m }) => [
    ...signed.write(m),
    field.nested(3, [
      field.u32(1, score.availability),
      field.u32(2, score.rttP50Ms),
      field.u32(3, score.rttP95Ms),
      field.u32(4, score.capacity),
      field.u32(5, score.freshness),
      field.u32(6, score.reporters),
      field.u32(7, score.composite),
    ]),
  ],
};

const MAX_ENTRIES_READ = 1024;

/** Entries come from many services, so a bad one is dropped alone. */
const readEntries = (f: Fields, id: number): Entry[] =>
  f
    .list(id, (element) => element)
    .slice(0, MAX_ENTRIES_READ)
    .map((element) => tryDecode(() => entry.read(new Fields(element))))
    .filter((item): item is Entry => !(item instanceof WireError));

const CODECS: { [T in MessageType]: Codec<Bodies[T]> } = {
  register: {
    read: (f) => signed.read(f.nested(1)),
    write: (m) => [field.nested(1, signed.write(m))],
  },
  discover: {
    read: (f) => ({ namespace: readScope(f, false), cursor: f.u32(3), limit: f.u32(4) }),
    write: (m) => [...writeScope(m.namespace), field.u32(3, m.cursor), field.u32(4, m.limit)],
  },
  peers: {
    read: (f) => ({ nextCursor: javaInt(f.u32(1)), records: readList(f, 2, signed) }),
    write: (m) => [field.u32(1, m.nextCursor), writeList(2, m.records, signed)],
  },
  reserve: {
    read: (f) => ({ namespace: readScope(f, false), peer: f.uuid(3) as NodeId }),
    write: (m) => [...writeScope(m.namespace), field.uuid(3, m.peer)],
  },
  reservation: {
    read: (f) => ({
      accepted: f.bool(1),
      route: f.text(2),
      expiresAtMs: f.long(3),
      maxBytes: Number(f.u64(4)),
      maxDurationMs: Number(f.u64(5)),
      proof: f.bytes(6),
      reason: f.text(7),
    }),
    write: (m) => [
      field.bool(1, m.accepted),
      field.text(2, m.route),
      field.u64(3, m.expiresAtMs),
      field.u64(4, m.maxBytes),
      field.u64(5, m.maxDurationMs),
      field.bytes(6, m.proof),
      field.text(7, m.reason),
    ],
  },
  connect: pair,
  incoming: {
    read: (f) => ({ ...pair.read(f), proof: f.bytes(5) }),
    write: (m) => [...pair.write(m), field.bytes(5, m.proof)],
  },
  punch: {
    read: (f) => ({
      ...pair.read(f),
      candidates: readList(f, 5, punchCandidate),
      goSignalMs: f.long(6),
    }),
    write: (m) => [
      ...pair.write(m),
      writeList(5, m.candidates, punchCandidate),
      field.u64(6, m.goSignalMs),
    ],
  },
  observed: {
    read: (f) => ({ peer: f.uuid(1) as NodeId, route: f.text(2) }),
    write: (m) => [field.uuid(1, m.peer), field.text(2, m.route)],
  },
  announce: signed,
  announceAck: {
    read: (f) => ({
      accepted: f.bool(1),
      nextAnnounceAfterSeconds: f.u32(2),
      reason: f.text(3),
      entries: readEntries(f, 4),
    }),
    write: (m) => [
      field.bool(1, m.accepted),
      field.u32(2, m.nextAnnounceAfterSeconds),
      field.text(3, m.reason),
      writeList(4, m.entries, entry),
    ],
  },
  drainNotice: {
    read: (f) => ({ ...signed.read(f), entries: readEntries(f, 3), reason: f.text(4) }),
    write: (m) => [...signed.write(m), writeList(3, m.entries, entry), field.text(4, m.reason)],
  },
  nack: {
    read: (f) => ({ kind: f.u16(1), code: f.u16(2), correlation: f.u64(3), detail: f.text(4) }),
    write: (m) => [
      field.u16(1, m.kind),
      field.u16(2, m.code),
      field.u64(3, m.correlation),
      field.text(4, m.detail),
    ],
  },
};

const TYPE_BY_KIND = new Map<number, MessageType>(
  (Object.keys(KIND) as MessageType[]).map((type) => [KIND[type], type]),
);

export const typeOfKind = (kind: number): MessageType | undefined => TYPE_BY_KIND.get(kind);

export const decodeBody = <T extends MessageType>(type: T, frame: Buffer): Bodies[T] =>
  CODECS[type].read(readBody(frame));

/** Undefined for a well-formed frame of a kind that this program does not know. */
export function decodeMessage(frame: Buffer): Message | undefined {
  const type = typeOfKind(readHeader(frame).kind);
  return type && ({ type, body: decodeBody(type, frame) } as Message);
}

export const encodeMessage = <T extends MessageType>(
  type: T,
  body: Bodies[T],
  envelope?: Envelope,
): Buffer => encodePacket(KIND[type], CODECS[type].write(body), envelope);

/** Re-encodes a PunchSync as an event with this go-signal. Fields unknown here are kept. */
export const withGoSignal = (frame: Buffer, goSignalMs: number): Buffer =>
  encodePacket(KIND.punch, readBody(frame).with(6, field.u64(6, goSignalMs)));
