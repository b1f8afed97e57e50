// Authenticates requests by login or node signature, and checks their Origin header.
import type { IncomingMessage } from 'node:http';
import { MINUTE_MS } from '../../util/clock.js';
import type { Context } from '../context.js';
import { HttpError } from '../protocol/errors.js';
import { digestOf, isSignedByNode } from '../protocol/secrets.js';
import type { Login } from '../store/accounts.js';
import type { Peer } from '../store/peers.js';

export const COOKIE = 'nodus_session';
const COOKIE_PATTERN = new RegExp(`(?:^|;)\\s*${COOKIE}=([^;\\s]+)`, 'g');
const MAX_SKEW_MS = 5 * MINUTE_MS;

export const bearerOf = ({ headers }: IncomingMessage): string | undefined =>
  /^Bearer +(\S+)$/i.exec(headers.authorization ?? '')?.[1];

export const pathOf = ({ url = '' }: IncomingMessage): string => url.replace(/\?.*/s, '');

/** Returns every valid login. A browser sends several cookies of one name if a parent domain or path set one too. */
export function findLogins({ accounts }: Context, request: IncomingMessage): Login[] {
  const cookies = Array.from(
    (request.headers.cookie ?? '').matchAll(COOKIE_PATTERN),
    ([, token]) => token,
  );
  return [...cookies, bearerOf(request)].flatMap(
    (token) => (token ? accounts.findLogin(digestOf(token)) : undefined) ?? [],
  );
}

/** Guards against cross-site requests. An Origin header must match the Host header or be in allowed_origins. */
export function allowsOrigin(
  { settings, activity }: Context,
  { headers }: IncomingMessage,
): boolean {
  const { origin, host = '' } = headers;
  if (origin === undefined || settings.allowed_origins.includes(origin)) return true;
  if (/^[\w+.-]+:\/\/(.+)$/.exec(origin.toLowerCase())?.[1] === host.toLowerCase()) return true;
  activity.warn(
    "another site's page is refused: add its origin to allowed_origins, if it is your web app",
    'origin',
    { origin },
  );
  return false;
}

export function requireLogin(context: Context, request: IncomingMessage): Login {
  const [login] = findLogins(context, request);
  if (!login) throw new HttpError(401, 'unauthorized');
  return login;
}

export function requireNode({ peers, clock }: Context, request: IncomingMessage): Peer {
  const header = (name: string): string => String(request.headers[`x-nodus-${name}`] ?? '');
  const [id, timestamp] = [header('node-id'), header('timestamp')];
  if (!/^\d+$/.test(timestamp) || Math.abs(Number(timestamp) - clock.wallMs()) > MAX_SKEW_MS)
    throw new HttpError(401, "the timestamp is missing, or over 5 minutes from the relay's clock");
  const node = peers.find(id);
  const signed = `nodus-node-request:${id}:${request.method ?? ''}:${pathOf(request)}:${timestamp}`;
  if (
    node?.kind !== 'node' ||
    node.revoked_at !== null ||
    !isSignedByNode(node, signed, header('signature'))
  )
    throw new HttpError(401, 'unauthorized');
  return node;
}
