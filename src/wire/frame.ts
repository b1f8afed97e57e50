// The NDR2 header. A *frame* starts at the magic number; a *packet* is a length prefix and a frame.
import { Fields } from './fields.js';
import { WireError } from './rules.js';

export const PREFIX_BYTES = 4;
export const HEADER_BYTES = 22;
export const EPOCH = 2;
const MAGIC = 0x4e445232; // "NDR2"

export const FLAG = { request: 1, response: 2, event: 4 } as const;

export interface Envelope {
  readonly flags: number;
  readonly correlation: bigint;
}

export interface Header extends Envelope {
  readonly epoch: number;
  readonly kind: number;
}

export const EVENT: Envelope = { flags: FLAG.event, correlation: 0n };

export const isRequest = (envelope: Envelope): boolean => (envelope.flags & FLAG.request) !== 0;

/** Reads only what is needed to send a refusal, so the frame may be broken or incomplete. */
export function peekHeader(frame: Buffer): Header | undefined {
  if (frame.length < HEADER_BYTES || frame.readUInt32BE(0) !== MAGIC) return undefined;
  return {
    epoch: frame.readUInt16BE(4),
    kind: frame.readUInt16BE(6),
    flags: frame.readUInt16BE(8),
    correlation: frame.readBigUInt64BE(10),
  };
}

export function readHeader(frame: Buffer): Header {
  const header = peekHeader(frame);
  if (!header) {
    // The previous protocol starts with a u16 kind, and all of its kinds are below 256.
    const isOld = frame.length >= 2 && frame[0] === 0 && frame[1] !== 0;
    throw new WireError('not an NDR2 frame', isOld ? 'old-protocol' : 'malformed');
  }
  if (header.epoch !== EPOCH) throw new WireError(`epoch ${header.epoch} is not supported`);
  if (frame.readUInt32BE(18) !== frame.length - HEADER_BYTES) {
    throw new WireError('the body length is wrong');
  }
  return header;
}

export const readBody = (frame: Buffer): Fields => new Fields(frame.subarray(HEADER_BYTES));

export function encodePacket(kind: number, fields: readonly Buffer[], envelope = EVENT): Buffer {
  const packet = Buffer.concat([Buffer.allocUnsafe(PREFIX_BYTES + HEADER_BYTES), ...fields]);
  packet.writeUInt32BE(MAGIC, 4);
  packet.writeUInt16BE(EPOCH, 8);
  packet.writeUInt16BE(kind, 10);
  writeEnvelope(packet, envelope);
  return writeLengths(packet);
}

export function writeLengths(packet: Buffer): Buffer {
  packet.writeUInt32BE(packet.length - PREFIX_BYTES, 0);
  packet.writeUInt32BE(packet.length - PREFIX_BYTES - HEADER_BYTES, 22);
  return packet;
}

/** Turns an event packet into the answer to `asked`. The packet may be cached, so it is copied. */
export function answerTo(asked: Envelope, packet: Buffer): Buffer {
  if (!isRequest(asked)) return packet;
  const response = Buffer.from(packet);
  writeEnvelope(response, { flags: FLAG.response, correlation: asked.correlation });
  return response;
}

function writeEnvelope(packet: Buffer, { flags, correlation }: Envelope): void {
  packet.writeUInt16BE(flags, 12);
  packet.writeBigUInt64BE(correlation, 14);
}
