// Signatures, tokens and pairing codes.
import { createHash, randomBytes, randomInt, verify } from 'node:crypto';

const CODE_ALPHABET = 'ABCDEFGHJKLMNPQRSTUVWXYZ23456789';

export const randomHex = (): string => randomBytes(32).toString('hex');

/** The database holds only this digest of a token or a code. */
export const digestOf = (secret: string): string =>
  createHash('sha256').update(secret).digest('hex');

export function newPairingCode(): string {
  const letter = (): string => CODE_ALPHABET.charAt(randomInt(CODE_ALPHABET.length));
  const group = (): string => Array.from({ length: 4 }, letter).join('');
  return `NODUS-${group()}-${group()}`;
}

export const pairingCodeDigest = (code: string): string =>
  digestOf(code.replace(/[-\s]/g, '').toUpperCase());

/** Checks an Ed25519 signature, in hex, over the UTF-8 bytes of `text`. */
export function isSignedBy(publicKey: Buffer, text: string, signature: string): boolean {
  if (!/^[0-9a-f]{128}$/i.test(signature)) return false;
  const key = { kty: 'OKP', crv: 'Ed25519', x: publicKey.toString('base64url') };
  return verify(null, Buffer.from(text), { key, format: 'jwk' }, Buffer.from(signature, 'hex'));
}

export const isSignedByNode = (
  node: { readonly public_key: string },
  text: string,
  signature: string,
): boolean => isSignedBy(Buffer.from(node.public_key, 'hex'), text, signature);
