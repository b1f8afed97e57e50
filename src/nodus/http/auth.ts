// Who a request comes from, by login or by signature.
import type { IncomingMessage } from 'node:http';
import { MINUTE_MS } from '../../util/clock.js';
import type { Context } from '../context.js';
import { HttpError } from '../protocol/errors.js';
import { digestOf, isSignedByNode } from '../protocol/secrets.js';
import type { Login } from '../store/accounts.js';
import type { Peer } from '../store/peers.js';

export const COOKIE = 'nodus_session';
const COOKIE_PATTERN = new RegExp(`(?:^|;)\\s*${COOKIE}=([^;\\s]+)`);
const MAX_SKEW_MS = 5 * MINUTE_MS;

export const bearerOf = ({ headers }: IncomingMessage): string | undefined =>
  /^Bearer +(\S+)$/i.exec(headers.authorization ?? '')?.[1];

export const pathOf = ({ url = '' }: IncomingMessage): string => url.replace(/\?.*/s, '');

export function findLogin({ accounts }: Context, request: IncomingMessage): Login | undefined {
  const find = (token?: string): Login | undefined =>
    token ? accounts.findLogin(digestOf(token)) : undefined;
  return find(COOKIE_PATTERN.exec(request.headers.cookie ?? '')?.[1]) ?? find(bearerOf(request));
}

export function requireLogin(context: Context, request: IncomingMessage): Login {
  const login = findLogin(context, request);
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
