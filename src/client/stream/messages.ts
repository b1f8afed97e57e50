// The JSON messages inside TLS: a path's handshake, and news of relays and addresses. See docs/streams.md.
import { parseEndpoint } from '../../net/endpoint.js';
import { isRoute, isTcpRoute } from '../../net/transport/route.js';
import type { NodeId } from '../../wire/ids.js';
import { isJsonObject } from '../../wire/presence.js';
import { WireError } from '../../wire/rules.js';

export const MAX_ROUTES = 12;
export const MAX_TOKEN_BYTES = 256;
const REFUSALS = ['denied', 'identity-mismatch', 'unknown-stream'] as const;
export type Refusal = (typeof REFUSALS)[number];

export interface Hello {
  readonly type: 'hello';
  readonly stream: string;
  /** It counts the stream's paths from 0, so a path that was held up cannot replace a later one. */
  readonly path: number;
  readonly id: NodeId;
  /** In hex. */
  readonly token: string;
  readonly received: number;
}

export interface Welcome {
  readonly type: 'welcome';
  readonly received: number;
  /** The circuit's ceilings, or 0 for none. */
  readonly maxBytes: number;
  readonly maxDurationMs: number;
  readonly relays: readonly string[];
  readonly direct: boolean;
}

export interface Addresses {
  readonly type: 'addresses';
  /** Where the sender listens. */
  readonly addresses: readonly string[];
  /** The outside address of a port from which it will punch: none, or one. */
  readonly mapped: readonly string[];
  /** False if the host asks the caller not to punch this time. */
  readonly mayPunch?: unknown;
}

export type Message =
  | Hello
  | Welcome
  | Addresses
  | { readonly type: 'refused'; readonly reason: Refusal }
  | { readonly type: 'finished' }
  | { readonly type: 'relays'; readonly relays: readonly string[]; readonly leave: boolean };

type Check = (value: unknown) => boolean;
const count: Check = (value) => Number.isSafeInteger(value) && Number(value) >= 0;
const flag: Check = (value) => typeof value === 'boolean';
const matching =
  (pattern: RegExp): Check =>
  (value) =>
    typeof value === 'string' && pattern.test(value);
const id = matching(/^[0-9a-f]{32}$/);
const listOf =
  (isValid: (text: string) => unknown): Check =>
  (value) =>
    Array.isArray(value) &&
    value.length <= MAX_ROUTES &&
    value.every((route) => typeof route === 'string' && isValid(route));
const routes = listOf(parseEndpoint);

const SHAPES: Record<Message['type'], Record<string, Check>> = {
  hello: {
    stream: id,
    path: count,
    id,
    token: matching(new RegExp(`^([0-9a-f]{2}){0,${MAX_TOKEN_BYTES}}$`)),
    received: count,
  },
  welcome: { received: count, maxBytes: count, maxDurationMs: count, relays: routes, direct: flag },
  addresses: { addresses: routes, mapped: routes },
  refused: { reason: (value) => REFUSALS.some((reason) => reason === value) },
  finished: {},
  relays: { relays: routes, leave: flag },
};

/** Release 1.0.0 refuses any of `relays` that is not TCP. Where there are such, the whole list goes in `routes`. */
export function encodeMessage(message: Message): Buffer {
  const all = 'relays' in message ? message.relays : [];
  const lists = !all.every(isTcpRoute) && { relays: all.filter(isTcpRoute), routes: all };
  return Buffer.from(JSON.stringify({ ...message, ...lists }));
}

/** Returns undefined for a type that this version does not know, and throws a WireError for a malformed one. */
export function decodeMessage(bytes: Buffer): Message | undefined {
  let value: unknown;
  try {
    value = JSON.parse(bytes.toString());
  } catch {
    throw new WireError('a message is not JSON');
  }
  if (!isJsonObject(value) || typeof value.type !== 'string')
    throw new WireError('a message has no type');
  if (!Object.hasOwn(SHAPES, value.type)) return undefined;
  checkShape(value, value.type as Message['type']);
  if (!('relays' in value) || !listOf(Boolean)(value.routes)) return value;
  // A later release may know more transports.
  return { ...value, relays: (value.routes as string[]).filter(isRoute) } as Message;
}

function checkShape(
  value: Record<string, unknown>,
  type: Message['type'],
): asserts value is Record<string, unknown> & Message {
  for (const [name, isValid] of Object.entries(SHAPES[type])) {
    if (!isValid(value[name])) throw new WireError(`a message's ${name} is invalid`);
  }
}
