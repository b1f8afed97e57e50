// The positional records that peers and services sign.
import { ByteReader, counted, sized, u16, u32, u64, u8 } from './bytes.js';
import { UUID_BYTES, genesisHashOf, hexBytes, namespaceOf, networkIdOf } from './ids.js';
import type { Namespace, NodeId } from './ids.js';
import { JAVA_INT_MAX, MAX_RECORD_BYTES, WireError, genesisHash, enumValue } from './rules.js';

export const CANDIDATE_KINDS = ['host', 'public', 'server-reflexive', 'mapped', 'relay'] as const;
const EVENTS = ['register', 'refresh', 'unregister'] as const;
const SERVICE_KINDS = ['rendezvous', 'tracker'] as const;
const LIFECYCLES = ['starting', 'serving', 'draining', 'stopped'] as const;
const TAG = { nodeId: 1, capabilities: 2, candidate: 90, peer: 91, service: 115 } as const;
const RECORD_VERSION = 1;
const HIGHEST_ROLE = 7;

export type Lifecycle = (typeof LIFECYCLES)[number];

/** A record exactly as it was signed. These bytes are passed on, never a re-encoding. */
export interface Signed {
  readonly record: Buffer;
  readonly signature: Buffer;
}

export interface Candidate {
  readonly kind: (typeof CANDIDATE_KINDS)[number];
  readonly address: string;
  readonly priority: number;
}

export interface Capabilities {
  readonly cores: number;
  readonly memoryBytes: bigint;
  readonly latencyMs: number;
  readonly reliability: number;
  readonly maxPrimaryRegions: number;
  readonly maxValidatorRegions: number;
  readonly acceptsWorker: boolean;
  /** 0 to 7, ascending. */
  readonly roles: readonly number[];
}

export interface PeerRecord {
  readonly namespace: Namespace;
  readonly id: NodeId;
  readonly publicKey: Buffer;
  readonly event: (typeof EVENTS)[number];
  readonly candidates: readonly Candidate[];
  readonly capabilities: Capabilities;
  readonly issuedAtMs: number;
  readonly expiresAtMs: number;
}

export interface ServiceRecord {
  readonly id: NodeId;
  readonly publicKey: Buffer;
  readonly kind: (typeof SERVICE_KINDS)[number];
  readonly lifecycle: Lifecycle;
  readonly networkId: string;
  readonly routes: readonly string[];
  readonly version: string;
  readonly activeSessions: number;
  readonly maxSessions: number;
  readonly activeCircuits: number;
  readonly maxCircuits: number;
  readonly rejectedLastWindow: number;
  readonly issuedAtMs: number;
  readonly expiresAtMs: number;
  readonly drainDeadlineMs: number;
}

export function decodePeerRecord(bytes: Buffer): PeerRecord {
  return decodeRecord(bytes, TAG.peer, (reader) => ({
    namespace: namespaceOf(reader.hex(UUID_BYTES), genesisHash(reader.sized(), true)),
    id: readNodeId(reader),
    publicKey: reader.sized(),
    event: enumValue(EVENTS, reader.u8()),
    candidates: reader.list(readCandidate),
    capabilities: readCapabilities(reader),
    issuedAtMs: reader.long(),
    expiresAtMs: reader.long(),
  }));
}

export function decodeServiceRecord(bytes: Buffer): ServiceRecord {
  return decodeRecord(bytes, TAG.service, (reader) => ({
    id: readNodeId(reader),
    publicKey: reader.sized(),
    kind: enumValue(SERVICE_KINDS, reader.u8()),
    lifecycle: enumValue(LIFECYCLES, reader.u8()),
    networkId: reader.hex(UUID_BYTES),
    routes: reader.list(() => reader.text()),
    version: reader.text(),
    activeSessions: reader.int(),
    maxSessions: reader.int(),
    activeCircuits: reader.int(),
    maxCircuits: reader.int(),
    rejectedLastWindow: reader.int(),
    issuedAtMs: reader.long(),
    expiresAtMs: reader.long(),
    drainDeadlineMs: reader.long(),
  }));
}

function decodeRecord<T>(bytes: Buffer, tag: number, read: (reader: ByteReader) => T): T {
  if (bytes.length > MAX_RECORD_BYTES) throw new WireError('the record is too long', 'too-large');
  const reader = new ByteReader(bytes);
  readTag(reader, tag);
  const record = read(reader);
  reader.finish();
  return record;
}

function readTag(reader: ByteReader, tag: number): void {
  if (reader.u16() !== tag || reader.u16() !== RECORD_VERSION) {
    throw new WireError(`expected tag ${tag}, version ${RECORD_VERSION}`);
  }
}

function readNodeId(reader: ByteReader): NodeId {
  readTag(reader, TAG.nodeId);
  return reader.hex(UUID_BYTES) as NodeId;
}

function readCandidate(reader: ByteReader): Candidate {
  readTag(reader, TAG.candidate);
  const kind = enumValue(CANDIDATE_KINDS, reader.u8());
  return { kind, address: reader.text(), priority: reader.int() };
}

function readCapabilities(reader: ByteReader): Capabilities {
  readTag(reader, TAG.capabilities);
  let previousRole = -1;
  return {
    cores: reader.int(),
    memoryBytes: reader.bigint(),
    latencyMs: reader.int(),
    reliability: reader.double(),
    maxPrimaryRegions: reader.int(),
    maxValidatorRegions: reader.int(),
    acceptsWorker: enumValue([false, true], reader.u8()),
    roles: reader.list(() => {
      const role = reader.u8();
      if (role <= previousRole || role > HIGHEST_ROLE) throw new WireError('the roles are invalid');
      return (previousRole = role);
    }),
  };
}

const tagged = (tag: number, ...parts: Buffer[]): Buffer =>
  Buffer.concat([u16(tag), u16(RECORD_VERSION), ...parts]);
const text = (value: string): Buffer => sized(Buffer.from(value));
const counter = (value: number): Buffer => u32(Math.min(value, JAVA_INT_MAX));

export function encodePeerRecord(record: PeerRecord): Buffer {
  const { capabilities } = record;
  const reliability = Buffer.alloc(8);
  reliability.writeDoubleBE(capabilities.reliability);
  return tagged(
    TAG.peer,
    hexBytes(networkIdOf(record.namespace)),
    sized(genesisHashOf(record.namespace)),
    tagged(TAG.nodeId, hexBytes(record.id)),
    sized(record.publicKey),
    u8(EVENTS.indexOf(record.event)),
    counted(
      record.candidates.map(({ kind, address, priority }) =>
        tagged(TAG.candidate, u8(CANDIDATE_KINDS.indexOf(kind)), text(address), u32(priority)),
      ),
    ),
    tagged(
      TAG.capabilities,
      u32(capabilities.cores),
      u64(capabilities.memoryBytes),
      u32(capabilities.latencyMs),
      reliability,
      u32(capabilities.maxPrimaryRegions),
      u32(capabilities.maxValidatorRegions),
      u8(Number(capabilities.acceptsWorker)),
      counted(capabilities.roles.map(u8)),
    ),
    u64(record.issuedAtMs),
    u64(record.expiresAtMs),
  );
}

export function encodeServiceRecord(record: ServiceRecord): Buffer {
  return tagged(
    TAG.service,
    tagged(TAG.nodeId, hexBytes(record.id)),
    sized(record.publicKey),
    u8(SERVICE_KINDS.indexOf(record.kind)),
    u8(LIFECYCLES.indexOf(record.lifecycle)),
    hexBytes(record.networkId),
    counted(record.routes.map(text)),
    text(record.version),
    counter(record.activeSessions),
    counter(record.maxSessions),
    counter(record.activeCircuits),
    counter(record.maxCircuits),
    counter(record.rejectedLastWindow),
    u64(record.issuedAtMs),
    u64(record.expiresAtMs),
    u64(record.drainDeadlineMs),
  );
}
