import type { IncomingMessage } from 'node:http';
import { jsonBody, sendRequest, type RequestOptions } from '../../net/http-request.js';
import { messageOf } from '../../util/errors.js';
import { isJsonObject } from '../../wire/presence.js';

const MAX_ANSWER_BYTES = 16 * 1024;
const MAX_REDIRECTS = 5;

/** A request that got no usable answer. It says nothing about whether there is a record. */
export class PresenceError extends Error {
  override readonly name = 'PresenceError';
  /** The API's error code, or one of `unreachable`, `redirected`, `wrong_url` and `bad_response`. */
  readonly reason: string;
  readonly status: number | undefined;

  constructor(reason: string, status?: number, cause?: unknown) {
    super(
      `the presence request failed: ${JSON.stringify(reason)}${cause ? ` (${messageOf(cause)})` : ''}`,
      { cause },
    );
    this.reason = reason;
    this.status = status;
  }
}

export interface Answer {
  readonly status: number;
  /** The server's time, to the second, or NaN. */
  readonly dateMs: number;
  /** Empty where the answer is not a JSON object, as from a proxy. */
  readonly body: Record<string, unknown>;
}

export const failure = ({ status, body }: Answer): PresenceError =>
  new PresenceError(typeof body.error === 'string' ? body.error : 'bad_response', status);

/** Sends a POST if there is a body, and otherwise a GET. */
export async function callApi(url: string, timeoutMs: number, json?: object): Promise<Answer> {
  const signal = AbortSignal.timeout(timeoutMs);
  const options = { connectMs: timeoutMs, signal, body: json && jsonBody(json) };
  try {
    const response = await follow(new URL(url), options);
    const { statusCode: status = 0, headers } = response;
    return { status, dateMs: Date.parse(headers.date ?? ''), body: await readBody(response) };
  } catch (error) {
    if (error instanceof PresenceError) throw error;
    throw new PresenceError('unreachable', undefined, signal.reason ?? error);
  }
}

/** Only 307 and 308 ask for the same request again. The others would turn a POST into a GET. */
async function follow(url: URL, options: RequestOptions, redirects = 0): Promise<IncomingMessage> {
  const response = await sendRequest(url, options);
  const { statusCode: status = 0, headers } = response;
  if (status < 300 || status > 399 || !headers.location) return response;
  response.destroy();
  const target = new URL(headers.location, url);
  const keepsRequest = (status === 307 || status === 308) && /^https?:$/.test(target.protocol);
  if (keepsRequest && redirects < MAX_REDIRECTS) return follow(target, options, redirects + 1);
  const base = (target.origin + target.pathname).replace(/\/v1\/presence.*/, '');
  throw new PresenceError('redirected', status, `the url redirects to ${base}`);
}

async function readBody(response: IncomingMessage): Promise<Answer['body']> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of response as AsyncIterable<Buffer>) {
    if ((bytes += chunk.length) > MAX_ANSWER_BYTES) return {};
    chunks.push(chunk);
  }
  try {
    const parsed: unknown = JSON.parse(Buffer.concat(chunks).toString());
    return isJsonObject(parsed) ? parsed : {};
  } catch {
    return {};
  }
}
