// An invite is nodera://RELAY[,RELAY…]/HEX. The hex is a version byte, the host's key, the secret, the
// network id if it is not the usual one, and a checksum. It is hex because chat programs mangle _ and -.
// A WebSocket relay is written wss+HOST[:PORT][+PATH], with its path in hex too, and makes the version 2.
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
import { UUID_BYTES, hexBytes } from '../wire/ids.js';
import { X509_PREFIX, rawKey } from '../wire/signature.js';

const VERSIONS = { tcp: 1, webSocket: 2 };
const KEY_BYTES = 32;
export const SECRET_BYTES = 16;
const CHECKSUM_BYTES = 3;
/** The network in which tunnels meet. A private relay lists it in `allowed_network_ids`. */
export const TUNNEL_NETWORK = '6e6f6465726154756e6e656c00000001';

export interface Invite {
  readonly relays: readonly string[];
  readonly publicKey: Buffer;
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

export function formatInvite({ relays, publicKey, secret, networkId }: Invite): string {
  const network = hexBytes(networkId === TUNNEL_NETWORK ? '' : networkId);
  const version = relays.every(isTcpRoute) ? VERSIONS.tcp : VERSIONS.webSocket;
  const body = Buffer.concat([Buffer.of(version), rawKey(publicKey), secret, network]);
  return `nodera://${relays.map(spellRelay).join(',')}/${Buffer.concat([body, checksumOf(body)]).toString('hex')}`;
}

/** Its errors never quote the invite, which is a secret. */
export function parseInvite(text: string): Invite {
  // Mail and terminals break long lines, and chat programs put quotes or brackets around links.
  const clean = text.replace(/\s/g, '').replace(/^["'<`“‘]+|["'>`”’./]+$/g, '');
  const [, list, hex = ''] = /^nodera:\/\/([^/]*)\/?(.*)$/i.exec(clean) ?? [];
  if (!/^nodera:/i.test(clean)) throw new StartError('an invite starts with nodera://');
  const relays = list?.split(',').map(readRelay) ?? [];
  const bytes = hexBytes(hex);
  const body = bytes.subarray(0, -CHECKSUM_BYTES);
  if (
    hex.length !== 2 * bytes.length ||
    !checksumOf(body).equals(bytes.subarray(-CHECKSUM_BYTES))
  ) {
    throw new StartError('the invite is damaged or cut short: copy all of it again');
  }
  const network = body.subarray(1 + KEY_BYTES + SECRET_BYTES);
  const hasKnownLength =
    body.length === 1 + KEY_BYTES + SECRET_BYTES || network.length === UUID_BYTES;
  if (!Object.values(VERSIONS).includes(body[0] ?? 0) || !hasKnownLength)
    throw new StartError('the invite is from a newer version of this program');
  if (!relays.every(isRoute)) throw new StartError('a relay in the invite is not a valid address');
  return {
    relays: relays.map(canonicalRoute),
    publicKey: Buffer.concat([X509_PREFIX, body.subarray(1, 1 + KEY_BYTES)]),
    secret: body.subarray(1 + KEY_BYTES, 1 + KEY_BYTES + SECRET_BYTES),
    networkId: network.toString('hex') || TUNNEL_NETWORK,
  };
}

/** Each tunnel has its own namespace, known only to its relays and to those who hold the invite. */
export const worldOf = ({ relays, networkId, secret }: Invite) => ({
  relays,
  networkId,
  genesisHash: deriveSecret(secret, 'tunnel world'),
});
