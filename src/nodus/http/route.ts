// How a route is declared. Its checks run in this order: the rate, the sender, and the body.
import type { IncomingMessage } from 'node:http';
import type { z } from 'zod';
import type { Payer } from '../../net/connection-limiter.js';
import type { Context } from '../context.js';
import { HttpError, parseRequest } from '../protocol/errors.js';
import type { Login } from '../store/accounts.js';
import { requireLogin } from './auth.js';
import type { RateName } from './client.js';
import type { Output } from './output.js';

const MAX_BODY_BYTES = 16 * 1024;

export interface Call {
  readonly context: Context;
  readonly request: IncomingMessage;
  readonly output: Output;
  readonly client: Payer;
  readonly params: Readonly<Record<string, string | undefined>>;
  readonly query: URLSearchParams;
}

export interface JsonCall extends Call {
  /** An empty body is read as an empty object. */
  readonly body: <T>(schema: z.ZodType<T>) => T;
}

export interface LoginCall extends JsonCall {
  readonly login: Login;
  readonly accountId: string;
}

/** A handler that has written its own response returns nothing. It refuses by throwing an HttpError. */
export type Reply = readonly [status: number, body?: object] | undefined;
export type Handler<C extends Call = Call> = (call: C) => Reply | Promise<Reply>;
/** By method and path, as in `GET /files`. */
export type Routes = Readonly<Record<string, Handler>>;

/** Iterates over the body. Leaving the loop early does not destroy the request, so it can still be answered. */
export const chunksOf = (request: IncomingMessage): AsyncIterable<Buffer> =>
  request.iterator({ destroyOnReturn: false });

const tooLarge = (): HttpError => new HttpError(400, 'the body is larger than 16 KiB');

async function readJson(request: IncomingMessage): Promise<unknown> {
  if (Number(request.headers['content-length']) > MAX_BODY_BYTES) throw tooLarge();
  let bytes = Buffer.alloc(0);
  for await (const chunk of chunksOf(request)) {
    bytes = Buffer.concat([bytes, chunk]);
    if (bytes.length > MAX_BODY_BYTES) throw tooLarge();
  }
  try {
    return JSON.parse(new TextDecoder('utf-8', { fatal: true }).decode(bytes).trim() || '{}');
  } catch {
    throw new HttpError(400, 'the body is not JSON');
  }
}

export const open =
  (handler: Handler<JsonCall>): Handler =>
  async (call) => {
    const json = await readJson(call.request);
    return handler({ ...call, body: (schema) => parseRequest(schema, json) });
  };

export const limited =
  (name: RateName, handler: Handler<JsonCall>): Handler =>
  (call) => {
    call.context.rateLimits.spend(name, call.client);
    return open(handler)(call);
  };

export const loggedIn =
  (handler: Handler<LoginCall>): Handler =>
  (call) => {
    requireLogin(call.context, call.request);
    return open((withBody) => {
      // The login may have been revoked while the body arrived.
      const login = requireLogin(call.context, call.request);
      return handler({ ...withBody, login, accountId: login.account_id });
    })(call);
  };
