import type { Identity } from '../../wire/identity.js';
import type { Namespace } from '../../wire/ids.js';
import type { Encryption } from '../stream/encryption.js';
import type { Records } from './records.js';
import type { DialOptions } from './relay-connection.js';
import type { Relays } from './relays.js';

/** What the parts of a peer share. */
export interface PeerContext {
  readonly identity: Identity;
  readonly namespace: Namespace;
  readonly relays: Relays;
  readonly dialOptions: DialOptions;
  readonly records: Records;
  encryption(): Encryption;
  readonly warn: (error: unknown) => undefined;
}
