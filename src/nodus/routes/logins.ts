// What the routes that issue a login or add a peer share.
import { z } from 'zod';
import type { Context } from '../context.js';
import { COOKIE } from '../http/auth.js';
import type { Call } from '../http/route.js';
import { HttpError } from '../protocol/errors.js';
import { base64Key, formatTime, peerId, text } from '../protocol/fields.js';
import { LOGIN_MS, type Login } from '../store/accounts.js';
import type { NewDevice, PeerKind } from '../store/peers.js';

/** Each of these is listed whole, and has a cursor in every sync. */
const MAX_PEERS = { device: 10_000, node: 100 };

const cutTo = (length: number) =>
  text
    .nullish()
    .transform((value) => (value ? Array.from(value).slice(0, length).join('') : undefined));

export const deviceInfo = z
  .object({
    platform: cutTo(32),
    os_version: cutTo(48),
    browser: cutTo(64),
    app_version: cutTo(48),
    user_agent: cutTo(256),
  })
  .nullish();

export const email = text.trim().toLowerCase().max(254);

export const deviceFields = z.object({
  device_id: peerId,
  device_public_key: base64Key,
  device_encryption_public_key: base64Key.nullish(),
  device_info: deviceInfo,
});

export const deviceOf = (fields: z.infer<typeof deviceFields>): NewDevice => ({
  id: fields.device_id,
  publicKey: fields.device_public_key,
  encryptionKey: fields.device_encryption_public_key,
  info: fields.device_info,
});

export function requireRoom({ peers }: Context, accountId: string, kind: PeerKind): void {
  if (peers.count(accountId, kind) >= MAX_PEERS[kind])
    throw new HttpError(409, `an account may have ${MAX_PEERS[kind]} ${kind}s at most`);
}

export function putDevice(context: Context, accountId: string, device: NewDevice): void {
  const { peers } = context;
  if (!peers.find(device.id)) requireRoom(context, accountId, 'device');
  else if (!peers.findIn(accountId, 'device', device.id))
    throw new HttpError(409, 'the device_id is taken');
  peers.putDevice(accountId, device);
}

export function loginView(
  { accounts }: Context,
  { account_id, device_id, expires_at }: Login,
): object {
  const recovery_public_key = accounts.get(account_id).recovery_public_key ?? undefined;
  return { account_id, device_id, session_expires_at: formatTime(expires_at), recovery_public_key };
}

/** An empty token clears the cookie. */
export function setCookie({ context, output }: Call, token: string): void {
  const attributes = [
    'Path=/',
    `Max-Age=${token ? LOGIN_MS / 1000 : 0}`,
    'HttpOnly',
    'SameSite=Lax',
  ];
  if (context.settings.cookie_secure) attributes.push('Secure');
  output.response.setHeader('Set-Cookie', [`${COOKIE}=${token}`, ...attributes].join('; '));
}

/**
 * Issues a login in one transaction with `prepare`, which returns the account's id, and returns the
 * response's body. With `alone`, it revokes all the others, but the device keeps its sockets.
 */
export function issueLogin(
  call: Call,
  deviceId: string,
  prepare: () => string,
  { alone = false } = {},
): object {
  const { db, accounts, hub } = call.context;
  const { token, login } = db.transaction(() => {
    const accountId = prepare();
    if (alone) accounts.revokeLogins(accountId);
    return accounts.addLogin(accountId, deviceId);
  });
  hub.closeRevoked(login.account_id, alone ? login : undefined);
  setCookie(call, token);
  const isMobile = call.request.headers['x-nodus-client'] === 'mobile';
  return { ...loginView(call.context, login), ...(isMobile && { access_token: token }) };
}
