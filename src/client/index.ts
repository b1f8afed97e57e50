export { Identity } from '../wire/identity.js';
export type { NodeId } from '../wire/ids.js';
export type { Candidate, Capabilities, PeerRecord } from '../wire/records.js';
export type { Drain } from './drain.js';
export { ProtocolError, RefusedError } from './errors.js';
export type { Reservation } from './listener.js';
export { Peer, type PeerEvents, type PeerOptions, type PunchSignal } from './peer.js';
export type { RegisterOptions } from './registration.js';
