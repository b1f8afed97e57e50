// When a stream opens another path. It is in two of these states at once, one for circuits and one for the
// search for a direct path, because a circuit may have to be replaced in the middle of a search.

export type CircuitState =
  /** Looks at the stream's path, to see which state applies. */
  | 'checking'
  /** On a circuit that will last for a while yet. */
  | 'relayed'
  /** On a direct path. */
  | 'direct'
  /** Opens a circuit, since there is no path or the present one will end soon. */
  | 'calling'
  /** Has just moved to a new circuit. The next call waits, or a relay with a tiny byte limit would be called in a tight loop. */
  | 'settling'
  /** Waits after a failed call. */
  | 'backingOff';

export type SearchState =
  /** Searches as soon as the stream is on a circuit, if both ends want a direct path. */
  | 'ready'
  /** The ends have swapped addresses, and dial them. One on the same network answers in this time. */
  | 'dialling'
  /** The ends also punch, which costs the relay's quota. */
  | 'punching'
  /** Waits after a search, and for longer after each that found nothing. */
  | 'resting'
  /** Waits after a direct path has failed, and for longer after each further one. */
  | 'holdingOff';

export type State = CircuitState | SearchState | 'stopped';

/** What the stream's newest path is. */
export type PathKind = 'none' | 'circuit' | 'expiring' | 'direct';

export type Event =
  | PathKind
  /** The stream is on a circuit, and both ends want a direct path. */
  | 'mayGoDirect'
  /** A direct path has been lost, or has connected and then failed its handshake. */
  | 'directFailed'
  /** The new circuit has carried enough to be worth its call. */
  | 'useful'
  /** What the state began has succeeded, has failed, or has had its time. */
  | 'done'
  | 'failed'
  | 'timeout';

const NEEDS_CIRCUIT = { none: 'calling', expiring: 'calling' } as const;
const HOLDS_OFF = { directFailed: 'holdingOff' } as const;

/** An event that a state does not list leaves it as it is. */
export const TRANSITIONS: Record<State, Partial<Record<Event, State>>> = {
  checking: { ...NEEDS_CIRCUIT, circuit: 'relayed', direct: 'direct' },
  relayed: { ...NEEDS_CIRCUIT, direct: 'direct' },
  direct: { ...NEEDS_CIRCUIT, circuit: 'relayed' },
  calling: { done: 'settling', failed: 'backingOff' },
  settling: { useful: 'checking', timeout: 'checking' },
  backingOff: { timeout: 'checking' },

  ready: { ...HOLDS_OFF, mayGoDirect: 'dialling' },
  dialling: { ...HOLDS_OFF, timeout: 'punching', done: 'resting', failed: 'resting' },
  punching: { ...HOLDS_OFF, done: 'resting', failed: 'resting' },
  resting: { ...HOLDS_OFF, timeout: 'ready' },
  holdingOff: { timeout: 'ready' },

  stopped: {},
};
