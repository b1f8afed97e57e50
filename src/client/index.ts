export { Identity } from '../wire/identity.js';
export type { NodeId } from '../wire/ids.js';
export type { Candidate, Capabilities, PeerRecord } from '../wire/records.js';
export type { PunchSignal } from './peer/direct.js';
export type { Drain } from './peer/drain.js';
export { ProtocolError, RefusedError } from './peer/errors.js';
export type { Reservation } from './peer/listener.js';
export { Peer, type Connection, type PeerEvents, type PeerOptions } from './peer/peer.js';
export { PresenceError } from './presence/http.js';
export { openPresence, presenceId, sealPresence, signingSeed } from './presence/record.js';
export type { PresenceRelay, Whereabouts } from './presence/record.js';
export {
  Presence,
  type Lookup,
  type PresenceEvents,
  type PresenceOptions,
} from './presence/presence.js';
export type { RegisterOptions } from './peer/registration.js';
