export { Identity } from '../wire/identity.js';
export type { NodeId } from '../wire/ids.js';
export type { Candidate, Capabilities, PeerRecord } from '../wire/records.js';
export type { PunchSignal } from './peer/raw-punch.js';
export type { Drain } from './peer/drain.js';
export type { Channel } from './channel/channel.js';
export type { Stream } from './stream/stream.js';
export { keyIdOf } from '../wire/key-id.js';
export { ProtocolError, RefusedError, StreamError } from './errors.js';
export type { Reservation } from './peer/listener.js';
export type {
  ChannelOptions,
  Connection,
  DialOptions,
  ListenOptions,
  PeerEvents,
  PeerOptions,
} from './peer/options.js';
export { Peer } from './peer/peer.js';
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
