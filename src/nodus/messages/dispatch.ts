// Turns a text frame into the call of a handler, or into an error.
import type { Context } from '../context.js';
import { MessageError, parseMessage } from '../protocol/errors.js';
import {
  INCOMING,
  RELAY_ONLY,
  envelope as envelopeSchema,
  isCompatible,
  messageId,
} from '../protocol/messages.js';
import type { Envelope, Incoming, IncomingType } from '../protocol/messages.js';
import type { PeerSocket, Task } from '../socket/peer-socket.js';
import { answerChallenge } from './challenge.js';
import type { Handlers, Message, ProvenType } from './handler.js';
import { PRESENCE_HANDLERS } from './presence.js';
import { SNAPSHOT_HANDLERS } from './snapshots.js';
import { SYNC_HANDLERS } from './sync.js';
import { TRANSFER_HANDLERS } from './transfers.js';

const HANDLERS: Handlers = {
  ...PRESENCE_HANDLERS,
  ...TRANSFER_HANDLERS,
  ...SYNC_HANDLERS,
  ...SNAPSHOT_HANDLERS,
};

/**
 * These have no reply and depend on no other message, so they need not wait their turn. If they did, a
 * long catch-up could deadlock: the node stops reading once its acks and shards cannot be written.
 */
const AT_ONCE = new Set<unknown>([
  'pong',
  'batch_ack',
  'shard_fetch_result',
  'shard_fetch_done',
] satisfies IncomingType[]);

const TOO_FAST = new MessageError('rate_limited', 'too many messages');
const FAILED = new MessageError('internal_error', 'the relay failed');

const isIncoming = (type: string): type is IncomingType => Object.hasOwn(INCOMING, type);

/** Parsed JSON can take twenty times the room of its text, so its values are counted first. */
const [MAX_VALUES, VALUE_BYTES, TASK_BYTES] = [500_000, 64, 1024];
const [COMMA, BRACKET, BRACE] = Buffer.from(',[{');

/** Estimates the number of JSON values. It overcounts, since it includes commas and brackets inside strings. */
function countValues(frame: Buffer): number {
  let count = 0;
  for (let at = 0; at < frame.length; at++) {
    const byte = frame[at];
    if (byte === COMMA || byte === BRACKET || byte === BRACE) count++;
  }
  return count;
}

function parseJson(text: string): Partial<Record<keyof Envelope, unknown>> | null | undefined {
  try {
    return JSON.parse(text) as object | null;
  } catch {
    return undefined;
  }
}

const callHandler = <Type extends ProvenType>(
  type: Type,
  message: Message,
  payload: Incoming[Type],
): void | Promise<void> => HANDLERS[type](message, payload);

function handle(
  context: Context,
  socket: PeerSocket,
  json: unknown,
  number: number,
): void | Promise<void> {
  if (json === undefined)
    throw new MessageError(
      'validation_error',
      `the frame is not JSON of ${MAX_VALUES} values at most`,
    );
  const envelope = parseMessage(envelopeSchema, json);
  const { type } = envelope;
  const sender = socket.peer;
  if (!isCompatible(envelope.schema_version))
    throw new MessageError('incompatible_version', 'schema_version must have the major version 1');
  if (!isIncoming(type) && !Object.hasOwn(RELAY_ONLY, type))
    throw new MessageError('unknown_message_type', 'the type is unknown');
  if (!isIncoming(type) || !INCOMING[type].senders.includes(sender?.kind ?? 'unproven'))
    throw new MessageError('auth_failed', `this socket may not send ${type}`);
  context.activity.count('messages', type);
  if (type === 'node_auth_response')
    answerChallenge(context, socket, parseMessage(INCOMING[type].payload, envelope.payload));
  else if (sender)
    return callHandler(
      type,
      { context, socket, sender, envelope, number },
      parseMessage<Incoming[ProvenType]>(INCOMING[type].payload, envelope.payload),
    );
}

/** Returns a task to queue for the frame, or undefined if the frame was handled at once or ignored. */
export function receiveText(
  context: Context,
  socket: PeerSocket,
  frame: Buffer,
  isOverRate: boolean,
): Task | undefined {
  const number = socket.received;
  const values = countValues(frame);
  const json = values <= MAX_VALUES ? parseJson(frame.toString()) : undefined;
  if (json?.type === 'error') return undefined;
  const bytes = TASK_BYTES + frame.length + (json ? VALUE_BYTES * values : 0);
  const refuse = (error: unknown): void => {
    if (!(error instanceof MessageError)) context.activity.failed('message', error);
    socket.refuse(
      messageId.safeParse(json?.message_id).data ?? '',
      error instanceof MessageError ? error : FAILED,
    );
  };
  if (isOverRate) return { bytes, run: () => refuse(TOO_FAST) };
  if (socket.peer && AT_ONCE.has(json?.type)) {
    try {
      void handle(context, socket, json, number);
      return undefined;
    } catch (error) {
      return { bytes, run: () => refuse(error) };
    }
  }
  return {
    bytes,
    async run() {
      try {
        await handle(context, socket, json, number);
      } catch (error) {
        refuse(error);
      }
    },
  };
}
