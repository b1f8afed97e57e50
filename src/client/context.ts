import type { Identity } from '../wire/identity.js';
import type { Network } from './relay/connection.js';
import type { Records } from './relay/records.js';
import type { Relays } from './relay/relays.js';
import type { Encryption } from './stream/encryption.js';

/** What the parts of a peer share. */
export interface PeerContext extends Network {
  readonly identity: Identity;
  readonly relays: Relays;
  readonly records: Records;
  encryption(): Encryption;
}
