// An invite is nodera://RELAY[,RELAY…]/HEX. docs/tunnel.md has the format. It is hex because chat programs mangle _ and -.
import { createHash } from 'node:crypto';
import {
  canonicalRoute,
  formatRoute,
  isRoute,
  isTcpRoute,
  requireRoute,
} from '../net/transport/route.js';
import { StartError } from '../util/errors.js';
import { deriveSecret } from '../wire/identity.js';
import { UUID_BYTES, hexBytes, type NodeId } from '../wire/ids.js';
import { keyIdOf } from '../wire/key-id.js';
import { X509_PREFIX, rawKey } from '../wire/signature.js';

/** Release 1.0.0 reads only the first, so an invite takes a later one only if it must. */
const VERSIONS = { tcp: 1, webSocket: 2, named: 3 };
const KEY_BYTES = 32;
const HASH_BYTES = 32;
export const SECRET_BYTES = 16;
const CHECKSUM_BYTES = 3;
export const MAX_INVITE_BYTES = 16 * 1024;
/** The network in which tunnels meet. A private relay lists it in `allowed_network_ids`. */
export const TUNNEL_NETWORK = '6e6f6465726154756e6e656c00000001';

export interface Invite {
  readonly relays: readonly string[];
  readonly id: NodeId;
  /** A named guest's invite leaves it out, since the id proves the key. */
  readonly publicKey?: Buffer;
  readonly genesisHash: Buffer;
  readonly secret: Buffer;
  readonly networkId: string;
}

const checksumOf = (bytes: Buffer): Buffer =>
  createHash('sha256').update(bytes).digest().subarray(0, CHECKSUM_BYTES);

function spellRelay(relay: string): string {
  const route = requireRoute(relay);
  const path = route.path && `+${Buffer.from(route.path).toString('hex')}`;
  return formatRoute({ ...route, path: '' }).replace('://', '+') + path;
}

function readRelay(text: string): string {
  const [, scheme, authority = '', path = ''] =
    /^(wss?)\+([^+]+)(?:\+(2f(?:[0-9a-f]{2})*))?$/i.exec(text) ?? [];
  return scheme ? `${scheme}://${authority}${hexBytes(path).toString()}` : text;
}

/** Each tunnel has its own namespace, known only to its relays and to those who hold an invite. */
export const genesisHashOf = (firstSecret: Buffer): Buffer =>
  deriveSecret(firstSecret, 'tunnel world');

export const worldOf = ({ relays, networkId, genesisHash }: Invite) => ({
  relays,
  networkId,
  genesisHash,
});

export function formatInvite({
  relays,
  id,
  publicKey,
  secret,
  genesisHash,
  networkId,
}: Invite): string {
  const version = relays.every(isTcpRoute) ? VERSIONS.tcp : VERSIONS.webSocket;
  const parts =
    publicKey && genesisHashOf(secret).equals(genesisHash)
      ? [Buffer.of(version), rawKey(publicKey), secret]
      : [Buffer.of(VERSIONS.named), hexBytes(id), secret, genesisHash];
  const body = Buffer.concat([...parts, hexBytes(networkId === TUNNEL_NETWORK ? '' : networkId)]);
  const hex = Buffer.concat([body, checksumOf(body)]).toString('hex');
  return `nodera://${relays.map(spellRelay).join(',')}/${hex}`;
}

/** Its errors never quote the invite, which is a secret. */
export function parseInvite(text: string): Invite {
  if (text.length > MAX_INVITE_BYTES) throw new StartError('that is too long to be an invite');
  // Mail breaks long lines and quotes them with >, and chat programs add invisible characters, quotes and brackets.
  const clean = text.replace(/[\s>\p{Cf}\p{Default_Ignorable_Code_Point}]/gu, '');
  if (!/nodera:/i.test(clean))
    throw new StartError('a file needs --invite-file, and an invite starts with nodera://');
  const [, list = '', hex = ''] =
    /nodera:\/\/([^/]*)\/([0-9a-f]*)[^\p{L}\p{N}]*$/iu.exec(clean) ?? [];
  const bytes = hexBytes(hex);
  const body = bytes.subarray(0, -CHECKSUM_BYTES);
  if (hex.length !== 2 * bytes.length || !checksumOf(body).equals(bytes.subarray(-CHECKSUM_BYTES)))
    throw new StartError('the invite is damaged or cut short: copy all of it again');
  const isNamed = body[0] === VERSIONS.named;
  const secretAt = 1 + (isNamed ? UUID_BYTES : KEY_BYTES);
  const networkAt = secretAt + SECRET_BYTES + (isNamed ? HASH_BYTES : 0);
  const hasKnownLength = body.length === networkAt || body.length === networkAt + UUID_BYTES;
  if (!Object.values(VERSIONS).includes(body[0] ?? 0) || !hasKnownLength)
    throw new StartError('the invite is from a newer version of this program');
  const relays = list.split(',').map(readRelay);
  if (!relays.every(isRoute))
    throw new StartError('the invite is damaged: a relay in it is not a valid address');

  const host = body.subarray(1, secretAt);
  const secret = body.subarray(secretAt, secretAt + SECRET_BYTES);
  const networkId = body.toString('hex', networkAt) || TUNNEL_NETWORK;
  const common = { relays: relays.map(canonicalRoute), secret, networkId };
  if (isNamed) {
    const genesisHash = body.subarray(secretAt + SECRET_BYTES, networkAt);
    return { ...common, id: host.toString('hex') as NodeId, genesisHash };
  }
  const publicKey = Buffer.concat([X509_PREFIX, host]);
  return { ...common, id: keyIdOf(publicKey), publicKey, genesisHash: genesisHashOf(secret) };
}
