// The states of a connection, and the events that move it between them.

export type State =
  /** Serves requests. */
  | 'open'
  /** Opened with TLS or HTTP. It holds the peer's place until a WebSocket takes it over. */
  | 'upgrading'
  /** Serves requests, and can be called. */
  | 'reserved'
  /** Sent a RelayConnect. What it sends now is kept for the circuit. */
  | 'calling'
  /** A circuit, or the connection of a WebSocket, owns the socket. */
  | 'bridged'
  /** Refused, finished, timed out or lost. What was written is still being flushed. */
  | 'closed';

export type Event = 'upgrade' | 'reserve' | 'call' | 'bridge' | 'close';

/** An event that a state does not list cannot happen in that state. */
export const TRANSITIONS: Record<State, Partial<Record<Event, State>>> = {
  open: { upgrade: 'upgrading', reserve: 'reserved', call: 'calling', close: 'closed' },
  upgrading: { bridge: 'bridged', close: 'closed' },
  reserved: { reserve: 'reserved', bridge: 'bridged', close: 'closed' },
  calling: { bridge: 'bridged', close: 'closed' },
  bridged: {},
  closed: {},
};

/** When connections run short, idle ones are displaced first, and a circuit only as a last resort. */
export const DISPLACEMENT_RANK: Record<State, number> = {
  closed: 0,
  open: 0,
  upgrading: 0,
  reserved: 1,
  calling: 1,
  bridged: 2,
};
