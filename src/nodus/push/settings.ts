import { createECDH } from 'node:crypto';
import { SECRET, setting, type Rule, type ValuesOf } from '../../settings/schema.js';
import * as as from '../../settings/values.js';

/** The curve of Web Push, which its RFCs call P-256. */
export const CURVE = 'prime256v1';

/** Accepts base64 or base64url, with or without padding. */
const keyOf = (bytes: number): as.Parser<string> =>
  as.textAs(`${bytes} bytes in base64url, as "web-push generate-vapid-keys" prints`, (value) => {
    const key = Buffer.from(value, 'base64');
    return /^[\w+/-]+=*$/.test(value) && key.length === bytes && key.toString('base64url');
  });

/** Apple's push service refuses a contact at localhost. */
const contact = as.textAs('your email address, or the https:// URL of your site', (value) => {
  if (/^(mailto:)?[^\s:@/]+@[^\s@/]+$/.test(value)) return value.replace(/^(mailto:)?/, 'mailto:');
  const url = URL.parse(value);
  return url?.protocol === 'https:' && url.hostname !== 'localhost' && value;
});

const serviceUrl = as.textAs(
  'a URL, as in https://exp.host/--/api/v2/push/send',
  (value) => /^https?:$/.test(URL.parse(value)?.protocol ?? '') && value,
);

export const PUSH_SETTINGS = {
  vapid_public_key: setting(as.optional(keyOf(65)), '', { alias: 'VAPID_PUBLIC_KEY' }),
  vapid_private_key: setting(as.optional(keyOf(32)), '', { ...SECRET, alias: 'VAPID_PRIVATE_KEY' }),
  vapid_subject: setting(as.optional(contact), '', { alias: 'VAPID_SUBJECT' }),
  expo_push_url: setting(as.optional(serviceUrl), ''),
};

export type PushSettings = ValuesOf<typeof PUSH_SETTINGS>;

function publicKeyOf(privateKey: string): string | undefined {
  try {
    const pair = createECDH(CURVE);
    pair.setPrivateKey(privateKey, 'base64url');
    return pair.getPublicKey('base64url');
  } catch {
    return undefined;
  }
}

// vapid_subject without keys is allowed, since an environment made for the original relay may always set it.
export const PUSH_RULES: readonly Rule<PushSettings>[] = [
  {
    keys: ['vapid_private_key', 'vapid_public_key'],
    problem: 'must be the private half of vapid_public_key',
    broken: ({ vapid_public_key, vapid_private_key }) =>
      Boolean(vapid_public_key || vapid_private_key) &&
      publicKeyOf(vapid_private_key) !== vapid_public_key,
  },
  {
    keys: ['vapid_subject', 'vapid_public_key'],
    problem: 'must be set with the keys, so that a push service can contact you',
    broken: ({ vapid_subject, vapid_public_key }) => vapid_public_key !== '' && !vapid_subject,
  },
];
