import { messageOf } from '../util/errors.js';
import { exchange } from '../net/transport/exchange.js';
import { FLAG } from '../wire/frame.js';
import { namespaceOf } from '../wire/ids.js';
import { decodeMessage, encodeMessage } from '../wire/messages.js';
import { MAX_FRAME_BYTES } from '../wire/rules.js';

/** Leaves room for starting Node within the 4 s that the whole check may take. */
const TIMEOUT_MS = 3000;

export async function healthcheck(address: string): Promise<number> {
  const fault = await ask(address).catch(messageOf);
  if (fault) console.error(`unhealthy: ${address}: ${fault}`);
  else console.log(`healthy: ${address}`);
  return fault ? 1 : 0;
}

async function ask(address: string): Promise<string | undefined> {
  const namespace = namespaceOf('0'.repeat(32), Buffer.alloc(32));
  const envelope = { flags: FLAG.request, correlation: 1n };
  const packet = encodeMessage('discover', { namespace, cursor: 0, limit: 1 }, envelope);
  const limits = { timeoutMs: TIMEOUT_MS, maxReplyBytes: MAX_FRAME_BYTES };
  const frame = await exchange(address, packet, limits);
  const reply = decodeMessage(frame);
  if (reply?.type === 'nack') return `refused: ${JSON.stringify(reply.body.detail)}`;
  return reply?.type === 'peers' ? undefined : 'the answer is not a page of peers';
}
