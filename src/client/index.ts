export { Identity } from '../wire/identity.js';
export type { NodeId } from '../wire/ids.js';
export type { Candidate, Capabilities, PeerRecord } from '../wire/records.js';
export type { PunchSignal } from './relay/reservation.js';
export type { Drain } from './relay/drain.js';
export type { Channel } from './java/channel.js';
export type { ChannelOptions } from './java/channels.js';
export type { Stream } from './stream/stream.js';
export { keyIdOf } from '../wire/key-id.js';
export { ProtocolError, RefusedError, StreamError } from './errors.js';
export type { Reservation } from './relay/reserve.js';
export type { Connection, DialOptions, ListenOptions, PeerEvents, PeerOptions } from './options.js';
export { Peer } from './peer.js';
export { PresenceError } from './presence/http.js';
export { openPresence, presenceId, sealPresence, signingSeed } from './presence/record.js';
export type { PresenceRelay, Whereabouts } from './presence/record.js';
export {
  Presence,
  type Lookup,
  type PresenceEvents,
  type PresenceOptions,
} from './presence/presence.js';
export type { RegisterOptions } from './relay/registration.js';
export type { WayOptions } from './relay/ways.js';
