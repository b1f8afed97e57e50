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

const isIncoming = (type: string): type is IncomingType => Object.hasOwn(INCOMING, type);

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

function handle(context: Context, socket: PeerSocket, json: unknown): void | Promise<void> {
  if (json === undefined) throw new MessageError('validation_error', 'the frame is not JSON');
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
      { context, socket, sender, envelope },
      parseMessage<Incoming[ProvenType]>(INCOMING[type].payload, envelope.payload),
    );
}

/** Returns the task that handles the frame in its turn, unless it needs none. */
export function receiveText(
  context: Context,
  socket: PeerSocket,
  text: string,
  isOverRate: boolean,
): Task | undefined {
  const json = parseJson(text);
  if (json?.type === 'error') return undefined;
  const correlationId = messageId.safeParse(json?.message_id).data ?? '';
  const refusal =
    (error: unknown): Task =>
    () => {
      if (!(error instanceof MessageError)) context.activity.failed('message', error);
      socket.refuse(
        correlationId,
        error instanceof MessageError
          ? error
          : new MessageError('internal_error', 'the relay failed'),
      );
    };
  if (isOverRate) return refusal(new MessageError('rate_limited', 'too many messages'));
  if (socket.peer && AT_ONCE.has(json?.type)) {
    try {
      void handle(context, socket, json);
      return undefined;
    } catch (error) {
      return refusal(error);
    }
  }
  return async () => {
    try {
      await handle(context, socket, json);
    } catch (error) {
      await refusal(error)();
    }
  };
}
