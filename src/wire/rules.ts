// Checks on decoded values. Most exist because a Java peer throws on any other value, and the exception
// makes it lose a whole page of records or kills its accept thread.
import { isUtf8 } from 'node:buffer';

export const MAX_FRAME_BYTES = 16 * 1024 * 1024;
export const MAX_RECORD_BYTES = 4096;
export const MAX_GENESIS_BYTES = 256;
export const JAVA_INT_MAX = 2 ** 31 - 1;

export type WireFault = 'malformed' | 'too-large' | 'old-protocol';

/** Bytes that break the protocol. Any other error out of a decoder is a bug in it. */
export class WireError extends Error {
  override readonly name = 'WireError';
  readonly reason: WireFault;

  constructor(message: string, reason: WireFault = 'malformed') {
    super(message);
    this.reason = reason;
  }
}

/** Runs a decoder, and returns its WireError instead of throwing it. */
export function tryDecode<T>(decode: () => T): T | WireError {
  try {
    return decode();
  } catch (error) {
    if (error instanceof WireError) return error;
    throw error;
  }
}

export function javaInt(value: number): number {
  if (value > JAVA_INT_MAX) throw new WireError('an integer is 2^31 or more');
  return value;
}

/** Reads a time or an amount. Values past 2^53 are rounded, but they are far beyond any real limit. */
export function javaLong(bytes: Buffer, at: number): number {
  return javaInt(bytes.readUInt32BE(at)) * 2 ** 32 + bytes.readUInt32BE(at + 4);
}

export function utf8(bytes: Buffer): string {
  if (!isUtf8(bytes)) throw new WireError('text is not UTF-8');
  return bytes.toString();
}

export function enumValue<T>(values: readonly T[], ordinal: number): T {
  const value = values[ordinal];
  if (value === undefined) throw new WireError(`${ordinal} is not in its enumeration`);
  return value;
}

/** An empty hash is only allowed in a message that is never passed on to a peer. */
export function genesisHash(bytes: Buffer, reachesPeers: boolean): Buffer {
  if (bytes.length > MAX_GENESIS_BYTES) throw new WireError('genesisHash is too long', 'too-large');
  if (reachesPeers && bytes.length === 0) throw new WireError('genesisHash is empty');
  return bytes;
}
