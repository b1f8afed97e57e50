// Verification runs on OpenSSL: noble takes over a millisecond, and would stall every circuit.
import { verify } from 'node:crypto';
import type { Signed } from './records.js';

export const X509_PREFIX = Buffer.from('302a300506032b6570032100', 'hex');
const KEY_BYTES = 32;

/**
 * The y coordinates of Ed25519's points of small order, including two non-canonical encodings. With
 * such a key, a forged signature verifies for nearly any message, and OpenSSL does not reject the key.
 */
const SMALL_ORDER_Y = [
  '0000000000000000000000000000000000000000000000000000000000000000',
  '0100000000000000000000000000000000000000000000000000000000000000',
  '26e8958fc2b227b045c3f489f2ef98f0d5dfac05d3c63339b13802886d53fc05',
  'c7176a703d4dd84fba3c0b760d10670f2a2053fa2c39ccc64ec7fd7792ac037a',
  'ecffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff7f',
  'edffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff7f',
  'eeffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff7f',
];
/** Those points with either sign of x, in base64url, which `verifies` computes for its JWK anyway. */
const SMALL_ORDER_KEYS = new Set(
  SMALL_ORDER_Y.flatMap((y) => [
    y,
    y.slice(0, -2) + (parseInt(y.slice(-2), 16) | 0x80).toString(16),
  ]).map((hex) => Buffer.from(hex, 'hex').toString('base64url')),
);

/** The 32 raw bytes of a key in X.509 form; any other key is returned as it is. */
export function rawKey(publicKey: Buffer): Buffer {
  const isX509 =
    publicKey.length === X509_PREFIX.length + KEY_BYTES &&
    X509_PREFIX.compare(publicKey, 0, X509_PREFIX.length) === 0;
  return isX509 ? publicKey.subarray(X509_PREFIX.length) : publicKey;
}

export function verifies(publicKey: Buffer, { record, signature }: Signed): boolean {
  const raw = rawKey(publicKey);
  const x = raw.toString('base64url');
  if (raw.length !== KEY_BYTES || SMALL_ORDER_KEYS.has(x)) return false;
  // A JWK imports in a few microseconds, DER in sixty.
  const key = { kty: 'OKP', crv: 'Ed25519', x };
  return verify(null, record, { key, format: 'jwk' }, signature);
}
