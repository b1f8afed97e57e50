import type { DirectoryPool } from './directory/directory.js';
import type { Replica } from './directory/replica.js';
import type { Extension } from './observe/vitals.js';
import type { PresenceStore, PresenceTable } from './presence/table.js';
import type { RelayPool } from './relay/ports.js';
import type { Relay } from './relay/relay.js';
import type { ServerPool } from './server/ports.js';

/** All that the daemon knows of a pool. Each part of the core declares, and sees, only its own share. */
export interface Pooling extends DirectoryPool, RelayPool, ServerPool, Extension {
  readonly secret: Uint8Array;
  /** Starts applying what other members tell. Resolves once caught up, or after a moment regardless. */
  join(replica: Replica, relay: Relay): Promise<void>;
  sharePresence(table: PresenceTable): PresenceStore;
}
