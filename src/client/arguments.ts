// Checks of what an application passes to a Peer.
import { parseUuid, type NodeId } from '../wire/ids.js';
import type { DialOptions, Whom } from './options.js';
import type { Target } from './relay/records.js';
import { MAX_TOKEN_BYTES } from './stream/messages.js';

export function targetOf(whom: Whom, { token, raw }: DialOptions = {}): Target {
  if (token && raw) throw new TypeError('a raw circuit carries no token');
  if (token && token.length > MAX_TOKEN_BYTES)
    throw new RangeError(`a token is ${MAX_TOKEN_BYTES} bytes at most`);
  const target = typeof whom === 'string' ? { id: whom } : whom;
  return { ...target, id: uuid(target.id) as NodeId };
}

export function uuid(text: string): string {
  const digits = parseUuid(text);
  if (!digits) throw new TypeError(`${JSON.stringify(text)} is not a UUID`);
  return digits;
}

export function checkDuration(name: string, ms: number): void {
  if (!(ms >= 1 && ms < 2 ** 31)) throw new RangeError(`${name} must be from 1 to 2^31 - 1`);
}
