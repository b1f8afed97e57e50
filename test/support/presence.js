import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { json } from 'node:stream/consumers';
import { presenceSignedBytes } from '#dist/wire/presence.js';
import { startMonitored } from './monitor.js';
import { newSigner } from './records.js';
import { freePort } from './wire.js';

export const unixNow = () => Math.floor(Date.now() / 1000);
export const newPresenceId = () => randomBytes(32).toString('hex');

export function signedPost(fields = {}) {
  const {
    poster = newSigner(),
    id = newPresenceId(),
    blob = randomBytes(1072),
    exp = unixNow() + 590,
  } = fields;
  const { signature } = poster.sign(presenceSignedBytes(id, blob, exp));
  const from = poster.publicKey.toString('base64', 12);
  const sig = signature.toString('base64');
  return { id, blob: blob.toString('base64'), from, sig, exp };
}

/** `post` gives `ok` or the error; `lookUp` gives the blob or the error. */
export function presenceApi(url, defaults = {}) {
  async function call(method, path, body, options) {
    const { request } = url.startsWith('https') ? https : http;
    const sent = request(url + path, { method, agent: false, ...defaults, ...options });
    const [response] = await once(sent.end(body && JSON.stringify(body)), 'response');
    if (response.headers['cache-control'] !== 'no-store')
      throw new Error('an answer may be cached');
    return { status: response.statusCode, ...(await json(response)) };
  }
  return {
    call,
    post: async (body, options) =>
      (await call('POST', '/v1/presence', body, options)).error ?? 'ok',
    async lookUp(id, options) {
      const { blob, error } = await call('POST', '/v1/presence/lookup', { id }, options);
      return blob ?? error;
    },
  };
}

export async function startWithPresence(t, settings, options) {
  const presencePort = Number(settings?.presence_bind_addr?.split(':')[1] ?? (await freePort()));
  const presenceUrl = `http://127.0.0.1:${presencePort}`;
  const daemon = await startMonitored(
    t,
    { presence_bind_addr: `127.0.0.1:${presencePort}`, ...settings },
    options,
  );
  return Object.assign(daemon, presenceApi(presenceUrl), { presencePort, presenceUrl });
}
