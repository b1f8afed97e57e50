export { Identity } from '../wire/identity.js';
export type { NodeId } from '../wire/ids.js';
export type { Candidate, Capabilities, PeerRecord } from '../wire/records.js';
export type { PunchSignal } from './direct.js';
export type { Drain } from './drain.js';
export { ProtocolError, RefusedError } from './errors.js';
export type { Reservation } from './listener.js';
export { Peer, type Connection, type PeerEvents, type PeerOptions } from './peer.js';
export type { RegisterOptions } from './registration.js';
