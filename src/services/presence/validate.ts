import {
  MAX_BLOB_BYTES,
  canonicalBase64,
  isJsonObject,
  presenceSignedBytes,
} from '../../wire/presence.js';
import { verifies } from '../../wire/signature.js';
import type { Fault } from './outcomes.js';

const LONGEST_LIFE_SECONDS = 600;
const SKEW_SECONDS = 30;

export type Body = Record<string, unknown>;

interface VerifiedPost {
  readonly id: string;
  readonly blob: Buffer;
  readonly from: Buffer;
  readonly exp: number;
}

export const isId = (value: unknown): value is string =>
  typeof value === 'string' && /^[0-9a-f]{64}$/.test(value);

export function parseBody(body: Buffer): Body | Fault {
  try {
    const value: unknown = JSON.parse(new TextDecoder().decode(body));
    return isJsonObject(value) ? value : 'invalid_body';
  } catch {
    return 'invalid_json';
  }
}

export function verifyPost(body: Body, nowSeconds: number): VerifiedPost | Fault {
  const { id, exp } = body;
  const [blob, from, signature] = [body.blob, body.from, body.sig].map(canonicalBase64);
  if (!isId(id)) return 'invalid_id';
  if (!blob) return 'invalid_blob';
  if (blob.length > MAX_BLOB_BYTES) return 'blob_too_large';
  if (from?.length !== 32) return 'invalid_from';
  if (signature?.length !== 64) return 'invalid_sig';
  if (typeof exp !== 'number' || !Number.isInteger(exp)) return 'invalid_exp';
  if (exp > nowSeconds + LONGEST_LIFE_SECONDS + SKEW_SECONDS) return 'exp_too_far';
  if (exp <= nowSeconds) return 'expired';
  const record = presenceSignedBytes(id, blob, exp);
  return verifies(from, { record, signature }) ? { id, blob, from, exp } : 'bad_signature';
}
