// Delivers a notice to a browser's push service, or to Expo's for phones.
import type { IncomingMessage } from 'node:http';
import { z } from 'zod';
import { isPublicIp } from '../../net/address.js';
import { jsonBody, sendRequest } from '../../net/http-request.js';
import type { BrowserAddress, Category } from '../store/subscriptions.js';
import type { PushSettings } from './settings.js';

export const DELIVERY_MS = 10_000;
/** How long a service keeps a notice for a device that is offline. */
const TTL_SECONDS = 24 * 3600;
const MAX_ANSWER_BYTES = 256 * 1024;

export interface Notice {
  readonly title: string;
  readonly body: string;
  readonly data: { readonly type: Category };
}

function requireSuccess({ statusCode = 0 }: IncomingMessage): void {
  if (statusCode < 200 || statusCode > 299) throw new Error(`the service answered ${statusCode}`);
}

/** Resolves to true if the service says that the subscription is gone. */
export async function pushToBrowser(
  { vapid_subject, vapid_public_key, vapid_private_key }: PushSettings,
  { endpoint, p256dh, auth }: BrowserAddress,
  notice: Notice,
  signal: AbortSignal,
): Promise<boolean> {
  const { encrypt, getVapidHeaders } = await import('web-push');
  const url = new URL(endpoint);
  const headers = {
    ...getVapidHeaders(url.origin, vapid_subject, vapid_public_key, vapid_private_key, 'aes128gcm'),
    'Content-Encoding': 'aes128gcm',
    'Content-Type': 'application/octet-stream',
    TTL: TTL_SECONDS,
  };
  const bytes = encrypt(p256dh, auth, JSON.stringify(notice), 'aes128gcm').cipherText;
  // Users choose the endpoint, so allow only public addresses, to prevent SSRF.
  const options = { connectMs: DELIVERY_MS, signal, allows: isPublicIp, body: { bytes, headers } };
  const response = (await sendRequest(url, options)).destroy();
  if (response.statusCode === 404 || response.statusCode === 410) return true;
  requireSuccess(response);
  return false;
}

const expoAnswer = z.object({
  data: z.array(z.object({ details: z.object({ error: z.unknown().optional() }).nullish() })),
});

/** Resolves to one flag for each token: true if Expo says that it is no longer registered. */
export async function pushToPhones(
  { expo_push_url }: PushSettings,
  tokens: readonly string[],
  notice: Notice,
  signal: AbortSignal,
): Promise<boolean[]> {
  const body = jsonBody(tokens.map((to) => ({ to, ...notice })));
  const options = { connectMs: DELIVERY_MS, signal, body };
  const response = await sendRequest(new URL(expo_push_url), options);
  let text = '';
  for await (const part of response.setEncoding('utf8') as AsyncIterable<string>)
    if ((text += part).length > MAX_ANSWER_BYTES) throw new Error('the answer is too long');
  requireSuccess(response);
  try {
    const { data: tickets } = expoAnswer.parse(JSON.parse(text));
    return tickets.map(({ details }) => details?.error === 'DeviceNotRegistered');
  } catch {
    // The parser's message would quote the answer, which may hold a token.
    throw new Error("the answer is not Expo's");
  }
}
