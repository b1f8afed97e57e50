import type { Context } from '../context.js';
import type { Envelope, Incoming, IncomingType } from '../protocol/messages.js';
import type { PeerSocket } from '../socket/peer-socket.js';
import type { Identity } from '../store/peers.js';

/** A message from an authenticated socket. */
export interface Message {
  readonly context: Context;
  readonly socket: PeerSocket;
  readonly sender: Identity;
  readonly envelope: Envelope;
  /** Its place among the socket's messages, from 1. */
  readonly number: number;
}

export type ProvenType = Exclude<IncomingType, 'node_auth_response'>;

/** A handler refuses its message by throwing a MessageError. */
export type Handlers<Type extends ProvenType = ProvenType> = {
  readonly [T in Type]: (message: Message, payload: Incoming[T]) => void | Promise<void>;
};
