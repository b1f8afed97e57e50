// What the routes that issue a login or add a peer share.
import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import { DAY_MS } from '../../util/clock.js';
import type { Context } from '../context.js';
import { COOKIE } from '../http/auth.js';
import type { Call } from '../http/route.js';
import { HttpError } from '../protocol/errors.js';
import { base64Key, formatTime, peerId, text } from '../protocol/fields.js';
import { revokeLogins } from '../revocation.js';
import type { Login } from '../store/accounts.js';
import type { NewDevice, PeerKind } from '../store/peers.js';

/** Peers are limited because they are listed without paging, and each has a cursor in every sync. */
const MAX_PEERS = { device: 10_000, node: 100 };

/** How long to delay a close frame, so that the new cookie, which passes through the web app's server, arrives first. */
const COOKIE_TRANSIT_MS = 500;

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

export const deviceFields = z.object({
  device_id: peerId,
  device_public_key: base64Key,
  device_encryption_public_key: base64Key.nullish(),
  device_info: deviceInfo,
});

export function requireRoom({ peers }: Context, accountId: string, kind: PeerKind): void {
  if (peers.count(accountId, kind) >= MAX_PEERS[kind])
    throw new HttpError(409, `an account may have ${MAX_PEERS[kind]} ${kind}s at most`);
}

export function putDevice(context: Context, accountId: string, device: NewDevice): void {
  const { peers } = context;
  if (!peers.find(device.device_id)) requireRoom(context, accountId, 'device');
  else if (!peers.findIn(accountId, 'device', device.device_id))
    throw new HttpError(409, 'the device_id is taken');
  peers.putDevice(accountId, device);
}

/** Adds or updates the device that a login request describes. Returns `accountId`, for `issueLogin`. */
export function enrol(
  context: Context,
  accountId: string,
  body: z.infer<typeof deviceFields>,
): string {
  const { device_public_key: public_key, device_encryption_public_key: encryption_public_key } =
    body;
  putDevice(context, accountId, { ...body, public_key, encryption_public_key });
  return accountId;
}

export function loginView(
  { accounts }: Context,
  { account_id, device_id, expires_at }: Login,
): object {
  const recovery_public_key = accounts.get(account_id).recovery_public_key ?? undefined;
  return { account_id, device_id, session_expires_at: formatTime(expires_at), recovery_public_key };
}

const loginMs = ({ settings }: Context): number => settings.session_max_age_days * DAY_MS;

/** An empty token clears the cookie. */
export function setCookie({ context, output }: Call, token: string): void {
  const attributes = [
    'Path=/',
    `Max-Age=${token ? loginMs(context) / 1000 : 0}`,
    'HttpOnly',
    'SameSite=Lax',
  ];
  if (context.settings.cookie_secure) attributes.push('Secure');
  output.response.setHeader('Set-Cookie', [`${COOKIE}=${token}`, ...attributes].join('; '));
}

/**
 * Issues a login in one transaction with `prepare`, which returns the account's id, and returns the
 * response's body. With `alone`, it revokes all the others.
 */
export function issueLogin(
  call: Call,
  deviceId: string,
  prepare: () => string,
  { alone = false } = {},
): object {
  const { context, output } = call;
  const { db, accounts, hub } = context;
  // Close all of this device's sockets, since one may use a stolen login. Code 1012 makes the browser
  // reconnect, so it is sent only once the new cookie has had time to arrive.
  function reopenSockets(): void {
    const answered = new Promise((resolve) => output.response.once('close', resolve)).then(() =>
      sleep(COOKIE_TRANSIT_MS),
    );
    for (const socket of hub.socketsOf(deviceId))
      socket.close(1012, 'the login has changed', answered);
  }
  const { token, view } = db.transaction(() => {
    const accountId = prepare();
    if (alone) {
      db.afterCommit(reopenSockets);
      revokeLogins(context, accountId);
    }
    const { token, login } = accounts.addLogin(accountId, deviceId, loginMs(context));
    // A new login may push out the oldest.
    db.afterCommit(() => hub.closeRevoked(accountId));
    return { token, view: loginView(context, login) };
  });
  setCookie(call, token);
  const isMobile = call.request.headers['x-nodus-client'] === 'mobile';
  return { ...view, ...(isMobile && { access_token: token }) };
}
