// The Java peer's handshake on a direct connection. Each end signs the other's challenge. Nothing is encrypted.
import { randomBytes } from 'node:crypto';
import type { Duplex } from 'node:stream';
import { ByteReader, sized, u16, u8 } from '../../wire/bytes.js';
import type { Identity } from '../../wire/identity.js';
import { UUID_BYTES, hexBytes, type NodeId } from '../../wire/ids.js';
import { WireError, tryDecode } from '../../wire/rules.js';
import { X509_PREFIX, verifies } from '../../wire/signature.js';
import { ProtocolError, StreamError } from '../errors.js';
import { readFrame } from '../handshake.js';
import type { RemotePeer } from '../stream/stream.js';
import type { Agreement } from './channel.js';
import { isKeyOfKind } from './circuit-handshake.js';

const CHALLENGE_TAG = 0xa7;
const HELLO_TAG = 0xa8;
const CHALLENGE_BYTES = 32;

export const isChallenge = (frame: Buffer): boolean =>
  frame.length === 1 + CHALLENGE_BYTES && frame[0] === CHALLENGE_TAG;

export const encodeChallenge = (challenge: Buffer): Buffer =>
  sized(Buffer.concat([u8(CHALLENGE_TAG), challenge]));

export function encodeDirectHello(
  identity: Identity,
  ownRoute: string,
  theirChallenge: Buffer,
): Buffer {
  const [id, route] = [hexBytes(identity.id), Buffer.from(ownRoute)];
  const { signature } = identity.sign(
    Buffer.concat([theirChallenge, id, route, identity.publicKey]),
  );
  const fields = [route, identity.publicKey, signature].flatMap((field) => [
    u16(field.length),
    field,
  ]);
  return sized(Buffer.concat([u8(HELLO_TAG), id, ...fields]));
}

/** Returns who sent the hello, if it answers this end's challenge. */
export function verifyDirectHello(frame: Buffer, ownChallenge: Buffer): RemotePeer {
  const hello = tryDecode(() => {
    const reader = new ByteReader(frame);
    const field = (): Buffer => hexBytes(reader.hex(reader.u16()));
    if (reader.u8() !== HELLO_TAG) throw new WireError('it is not a hello');
    const fields = {
      id: reader.hex(UUID_BYTES) as NodeId,
      route: field(),
      publicKey: field(),
      signature: field(),
    };
    reader.finish();
    return fields;
  });
  if (hello instanceof WireError)
    throw new ProtocolError(`the other end's hello is malformed: ${hello.message}`);
  const { id, route, publicKey, signature } = hello;
  const record = Buffer.concat([ownChallenge, hexBytes(id), route, publicKey]);
  if (!isKeyOfKind(publicKey, X509_PREFIX) || !verifies(publicKey, { record, signature }))
    throw new StreamError('wrong-key');
  return { id, publicKey };
}

export interface DirectOptions {
  readonly identity: Identity;
  readonly ownRoute: string;
  /** Throws if the key and the id are not those of who the other end should be. */
  readonly identify: (publicKey: Buffer, id: NodeId) => NodeId | Promise<NodeId>;
}

/** `first` is the other end's first frame, if that has been read already. */
export async function directHandshake(
  socket: Duplex,
  options: DirectOptions,
  first?: Buffer,
): Promise<Agreement> {
  const { identity, ownRoute, identify } = options;
  const challenge = randomBytes(CHALLENGE_BYTES);
  socket.write(encodeChallenge(challenge));
  const theirs = first ?? (await readFrame(socket));
  if (!isChallenge(theirs))
    throw new ProtocolError("the other end does not speak the Java peer's protocol");
  socket.write(encodeDirectHello(identity, ownRoute, theirs.subarray(1)));
  const remote = verifyDirectHello(await readFrame(socket), challenge);
  // An attacker with two connections could have this peer sign its own challenge, so its own key is refused.
  if (remote.publicKey.equals(identity.publicKey)) throw new StreamError('wrong-key');
  await identify(remote.publicKey, remote.id);
  return { remote };
}
