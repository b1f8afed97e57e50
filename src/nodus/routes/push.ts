import { ECDH } from 'node:crypto';
import { isIP } from 'node:net';
import { z } from 'zod';
import { isPublicIp } from '../../net/address.js';
import { hostOf } from '../../net/http-request.js';
import { loggedIn, type LoginCall, type Reply, type Routes } from '../http/route.js';
import { HttpError } from '../protocol/errors.js';
import { id, text } from '../protocol/fields.js';
import { CURVE } from '../push/settings.js';
import type { Prefs, Subscription } from '../store/subscriptions.js';

/** Expo takes 100 messages in a request, so one request serves all of an account's phones. */
const MAX_SUBSCRIPTIONS = 100;
const OK = [200, { status: 'ok' }] as const;

/** Rejects private IP literals. A host name is checked on each connection instead, since its addresses can change. */
function mayBePublic(endpoint: string): boolean {
  const url = URL.parse(endpoint);
  return url?.protocol === 'https:' && (!isIP(hostOf(url)) || isPublicIp(hostOf(url)));
}

function isOnCurve(key: string): boolean {
  try {
    return ECDH.convertKey(key, CURVE, 'base64url').length > 0;
  } catch {
    return false;
  }
}

const keyOf = (bytes: number) =>
  z
    .string()
    .transform((value) => Buffer.from(value, 'base64'))
    .refine((key) => key.length === bytes, `must be ${bytes} bytes in base64url`)
    .transform((key) => key.toString('base64url'));

const choice = z.boolean().nullish();
const prefs = z
  .object({ conflicts: choice, sync_complete: choice, device_offline: choice })
  .nullish();
const anyEndpoint = z.object({ endpoint: text.min(1) });
const browser = z.object({
  endpoint: text.refine(mayBePublic, 'must be an https:// URL on a public address'),
  keys: z.object({ p256dh: keyOf(65).refine(isOnCurve, 'must be a P-256 key'), auth: keyOf(16) }),
  prefs,
});
const phone = z.object({ token: id, platform: z.string().nullish(), prefs });

function subscribe(
  { context, login }: LoginCall,
  subscription: Subscription,
  chosen: Prefs | null | undefined,
): Reply {
  const { subscriptions } = context.notices;
  context.db.transaction(() => {
    subscriptions.put(login, subscription, chosen ?? {});
    if (subscriptions.count(login.account_id) > MAX_SUBSCRIPTIONS)
      throw new HttpError(409, `an account may have ${MAX_SUBSCRIPTIONS} subscriptions at most`);
  });
  return OK;
}

export const PUSH_ROUTES: Routes = {
  'POST /devices/web-push': loggedIn((call) => {
    const { settings, activity } = call.context;
    // Refuse, because a subscribed browser turns its own alerts off. Log it too, since the web app hides the error.
    if (!settings.vapid_public_key) {
      activity.warn(
        'a browser cannot subscribe to push notices: set vapid_public_key, vapid_private_key and vapid_subject',
        'push',
      );
      throw new HttpError(503, 'this relay has no keys for push notices');
    }
    const { endpoint, keys, prefs } = call.body(browser);
    return subscribe(
      call,
      { kind: 'browser', key: endpoint, address: { endpoint, ...keys } },
      prefs,
    );
  }),

  'DELETE /devices/web-push': loggedIn(({ context, accountId, body }) => {
    context.notices.subscriptions.remove(accountId, 'browser', body(anyEndpoint).endpoint);
    return OK;
  }),

  'POST /devices/push-token': loggedIn((call) => {
    const { token, prefs } = call.body(phone);
    return subscribe(call, { kind: 'phone', key: call.login.device_id, address: { token } }, prefs);
  }),

  'DELETE /devices/push-token': loggedIn(({ context, accountId, login }) => {
    context.notices.subscriptions.remove(accountId, 'phone', login.device_id);
    return OK;
  }),
};
