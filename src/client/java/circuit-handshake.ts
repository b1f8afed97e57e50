// The Java peer's handshake inside a circuit. Each end sends an X25519 key, signed by its identity.
import { createHash } from 'node:crypto';
import { x25519 } from '@noble/curves/ed25519.js';
import type { Identity } from '../../wire/identity.js';
import { hexBytes, type NodeId } from '../../wire/ids.js';
import { X509_PREFIX, verifies } from '../../wire/signature.js';
import { ProtocolError, StreamError } from '../errors.js';
import { decodeOpening, encodeOpening } from '../handshake.js';
import type { Agreement } from './channel.js';
import { MessageCipher } from './cipher.js';

const X25519_PREFIX = hexBytes('302a300506032b656e032100');

export const isKeyOfKind = (key: Buffer, prefix: Buffer): boolean =>
  key.length === prefix.length + 32 && key.subarray(0, prefix.length).equals(prefix);

export function isHello(frame: Buffer): boolean {
  const fields = decodeOpening(frame);
  return (
    fields !== undefined &&
    isKeyOfKind(fields[0], X509_PREFIX) &&
    isKeyOfKind(fields[1], X25519_PREFIX)
  );
}

export class CircuitHandshake {
  /** This end's first frame, with its length. */
  readonly hello: Buffer;
  readonly #privateKey: Uint8Array;
  readonly #ephemeral: Buffer;

  /** `privateKey` must never be used twice; it is a parameter for test vectors. */
  constructor(identity: Identity, privateKey: Uint8Array = x25519.utils.randomSecretKey()) {
    this.#privateKey = privateKey;
    this.#ephemeral = Buffer.concat([X25519_PREFIX, x25519.getPublicKey(privateKey)]);
    this.hello = encodeOpening([
      identity.publicKey,
      this.#ephemeral,
      identity.sign(this.#ephemeral).signature,
    ]);
  }

  /** Checks the other end's hello, and returns its identity key and the session's key. */
  agree(theirHello: Buffer): { publicKey: Buffer; sessionKey: Buffer } {
    const fields = isHello(theirHello) && decodeOpening(theirHello);
    if (!fields) throw new ProtocolError("the other end does not speak the Java peer's protocol");
    const [publicKey, ephemeral, signature] = fields;
    if (!verifies(publicKey, { record: ephemeral, signature }) || ephemeral.equals(this.#ephemeral))
      throw new StreamError('wrong-key');
    const hash = createHash('sha256');
    try {
      hash.update(
        x25519.getSharedSecret(this.#privateKey, ephemeral.subarray(X25519_PREFIX.length)),
      );
    } catch (cause) {
      throw new StreamError('wrong-key', { cause });
    }
    for (const key of [this.#ephemeral, ephemeral].sort((a, b) => a.compare(b))) hash.update(key);
    return { publicKey: Buffer.from(publicKey), sessionKey: hash.digest() };
  }

  /** `identify` returns the id that holds a key, and throws if that is not who the other end should be. */
  async finish(
    theirHello: Buffer,
    identify: (publicKey: Buffer) => NodeId | Promise<NodeId>,
  ): Promise<Agreement> {
    const { publicKey, sessionKey } = this.agree(theirHello);
    const remote = { id: await identify(publicKey), publicKey };
    return { remote, cipher: new MessageCipher(sessionKey) };
  }
}
