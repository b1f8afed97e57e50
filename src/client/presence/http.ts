import { messageOf } from '../../util/errors.js';
import { isJsonObject } from '../../wire/presence.js';

const MAX_ANSWER_BYTES = 16 * 1024;

/** A request that got no usable answer. It says nothing about whether there is a record. */
export class PresenceError extends Error {
  override readonly name = 'PresenceError';
  /** The API's error code, or `unreachable`, or `bad_response`. */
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
  /** Empty where the answer is not a JSON object, as from a proxy. */
  readonly body: Record<string, unknown>;
}

export const failure = ({ status, body }: Answer): PresenceError =>
  new PresenceError(typeof body.error === 'string' ? body.error : 'bad_response', status);

/** Sends a POST if there is a body, and otherwise a GET. */
export async function callApi(url: string, timeoutMs: number, body?: object): Promise<Answer> {
  const chunks: Uint8Array[] = [];
  let status = 0;
  let bytes = 0;
  try {
    const response = await fetch(url, {
      signal: AbortSignal.timeout(timeoutMs),
      ...(body && {
        method: 'POST',
        headers: { 'content-type': 'application/json' },
        body: JSON.stringify(body),
      }),
    });
    status = response.status;
    for await (const chunk of (response.body ?? []) as AsyncIterable<Uint8Array>) {
      if ((bytes += chunk.length) > MAX_ANSWER_BYTES) return { status, body: {} };
      chunks.push(chunk);
    }
  } catch (error) {
    throw new PresenceError('unreachable', undefined, (error as Error).cause ?? error);
  }
  try {
    const parsed: unknown = JSON.parse(Buffer.concat(chunks).toString());
    return { status, body: isJsonObject(parsed) ? parsed : {} };
  } catch {
    return { status, body: {} };
  }
}
