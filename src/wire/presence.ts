// What the presence directory and its client must agree on.
import { u64 } from './bytes.js';

export const MAX_BLOB_BYTES = 2048;

export interface PresencePost {
  readonly id: string;
  readonly blob: string;
  readonly from: string;
  readonly sig: string;
  readonly exp: number;
}

export const presenceSignedBytes = (id: string, blob: Uint8Array, exp: number): Buffer =>
  Buffer.concat([Buffer.from(`nexus-atlas-presence-sig-v1\0${id}`), blob, u64(exp)]);

/** Returns undefined unless the value is standard, padded base64 that re-encodes to the same text. */
export function canonicalBase64(value: unknown): Buffer | undefined {
  if (typeof value !== 'string') return undefined;
  const bytes = Buffer.from(value, 'base64');
  return bytes.toString('base64') === value ? bytes : undefined;
}

export const isJsonObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);
