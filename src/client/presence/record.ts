// Sealed presence records. Keys are raw X25519 keys; the sender is A and the recipient B.
import { chacha20poly1305 } from '@noble/ciphers/chacha.js';
import { ed25519, x25519 } from '@noble/curves/ed25519.js';
import { hkdf } from '@noble/hashes/hkdf.js';
import { sha256 } from '@noble/hashes/sha2.js';
import { isJsonObject, presenceSignedBytes, type PresencePost } from '../../wire/presence.js';

const KEY_BYTES = 32;
const MAX_RELAYS = 8;
/** A record is padded to the first of these that fits, so its length says next to nothing. */
const PADDED_BYTES = [1024, 2000];
/** The nonce can be fixed, because each record has its own key. */
const NONCE = new Uint8Array(12);

export interface PresenceRelay {
  /** `ip:port`, or a name and a port if the sender could find no public address for it. */
  readonly server: string;
  /** Base64. A Nodera relay does not tell its key to peers, so theirs is empty. */
  readonly pubkey: string;
  readonly region: string;
}

export interface Whereabouts {
  readonly relays: readonly PresenceRelay[];
  /** When the sender made the record, in Unix seconds. */
  readonly since: number;
  /** In seconds. */
  readonly ttl: number;
}

const base64 = (bytes: Uint8Array): string => Buffer.from(bytes).toString('base64');
const derive = (input: Uint8Array, salt: string, info: string): Uint8Array =>
  hkdf(sha256, input, Buffer.from(salt), Buffer.from(info), KEY_BYTES);

export const presenceId = (senderPublic: Uint8Array, recipientPublic: Uint8Array): string =>
  Buffer.from(
    sha256(Buffer.concat([Buffer.from('atlas-presence-v1'), recipientPublic, senderPublic])),
  ).toString('hex');

export const signingSeed = (senderPrivate: Uint8Array): Uint8Array =>
  derive(senderPrivate, 'nexus-atlas-presence', 'nexus-atlas-presence-v1/ed25519');

/** The second secret needs one of the two static private keys; that is what proves the sender. */
function cipher(
  secrets: readonly Uint8Array[],
  senderPublic: Uint8Array,
  recipientPublic: Uint8Array,
) {
  const id = presenceId(senderPublic, recipientPublic);
  const key = derive(Buffer.concat(secrets), 'nexus-atlas-presence-v1', id);
  return chacha20poly1305(key, NONCE, Buffer.concat([senderPublic, recipientPublic]));
}

/** The body of a post. `ephemeralPrivate` must never be used twice; it is a parameter for test vectors. */
export function sealPresence(
  senderPrivate: Uint8Array,
  recipientPublic: Uint8Array,
  { relays, since, ttl }: Whereabouts,
  ephemeralPrivate: Uint8Array = x25519.utils.randomSecretKey(),
): PresencePost {
  if (!relays.every(({ server }) => server))
    throw new TypeError('each relay must be { server: "ip:port" }');
  const listed = relays.map(({ server, pubkey, region }) => ({ server, pubkey, region }));
  const json = JSON.stringify({ v: 1, relays: listed, since, ttl });
  const size = PADDED_BYTES.find((bytes) => bytes >= Buffer.byteLength(json));
  if (!size || relays.length > MAX_RELAYS) {
    throw new RangeError(`a presence record holds at most ${MAX_RELAYS} relays, in 2000 bytes`);
  }
  const plaintext = Buffer.alloc(size, ' ');
  plaintext.write(json);

  const senderPublic = x25519.getPublicKey(senderPrivate);
  const secrets = [ephemeralPrivate, senderPrivate].map((key) =>
    x25519.getSharedSecret(key, recipientPublic),
  );
  const sealed = cipher(secrets, senderPublic, recipientPublic).encrypt(plaintext);
  const blob = Buffer.concat([x25519.getPublicKey(ephemeralPrivate), sealed]);
  const id = presenceId(senderPublic, recipientPublic);
  const seed = signingSeed(senderPrivate);
  const exp = since + ttl;
  const sig = ed25519.sign(presenceSignedBytes(id, blob, exp), seed);
  return {
    id,
    blob: base64(blob),
    from: base64(ed25519.getPublicKey(seed)),
    sig: base64(sig),
    exp,
  };
}

/** Returns undefined unless that sender sealed this blob for this recipient. */
export function openPresence(
  recipientPrivate: Uint8Array,
  senderPublic: Uint8Array,
  blob: Uint8Array,
): Whereabouts | undefined {
  const recipientPublic = x25519.getPublicKey(recipientPrivate);
  const staticSecret = x25519.getSharedSecret(recipientPrivate, senderPublic);
  try {
    const secrets = [
      x25519.getSharedSecret(recipientPrivate, blob.subarray(0, KEY_BYTES)),
      staticSecret,
    ];
    const plaintext = cipher(secrets, senderPublic, recipientPublic).decrypt(
      blob.subarray(KEY_BYTES),
    );
    return readWhereabouts(JSON.parse(new TextDecoder().decode(plaintext)));
  } catch {
    // An invalid key, a wrong tag and malformed JSON all mean that the sender did not seal it.
    return undefined;
  }
}

function readWhereabouts(value: unknown): Whereabouts | undefined {
  if (!isJsonObject(value) || value.v !== 1 || !Array.isArray(value.relays)) return undefined;
  const { since, ttl } = value;
  if (typeof since !== 'number' || typeof ttl !== 'number') return undefined;
  const text = (member: unknown): string => (typeof member === 'string' ? member : '');
  const relays = value.relays
    .filter(isJsonObject)
    .map((relay) => ({
      server: text(relay.server),
      pubkey: text(relay.pubkey),
      region: text(relay.region),
    }))
    .filter(({ server }) => server !== '');
  return { relays: relays.slice(0, MAX_RELAYS), since, ttl };
}
