import { pause, systemClock } from '../../util/clock.js';
import type { Namespace, NodeId } from '../../wire/ids.js';
import type { PeerRecord } from '../../wire/records.js';
import { X509_PREFIX, rawKey } from '../../wire/signature.js';
import { discoverAll } from './discovery.js';
import { RelayConnection, type DialOptions } from './relay-connection.js';
import type { Relays } from './relays.js';

const REFILL_MS = 30_000;

export const keyOf = ({ publicKey }: { readonly publicKey: Buffer }): Buffer =>
  Buffer.concat([X509_PREFIX, rawKey(publicKey)]);

/** Discovers the world's records at every relay, and remembers them to check callers against. */
export class Records {
  readonly #relays: Relays;
  readonly #ask: (relay: string) => Promise<PeerRecord[]>;
  #byId = new Map<NodeId, PeerRecord>();
  #refilledMs = -Infinity;
  #refill: Promise<unknown> | undefined;

  constructor(
    namespace: Namespace,
    relays: Relays,
    options: DialOptions,
    warn: (error: Error) => void,
  ) {
    this.#relays = relays;
    this.#ask = (relay) =>
      RelayConnection.use(relay, options, (connection) => discoverAll(connection, namespace, warn));
  }

  /** If relays disagree on an id's key, the earlier relay is believed. */
  async discover(): Promise<PeerRecord[]> {
    const byId = new Map<NodeId, PeerRecord>();
    for (const record of (await this.#relays.all(this.#ask)).flat()) {
      const known = byId.get(record.id);
      const isLater =
        known && record.issuedAtMs > known.issuedAtMs && keyOf(record).equals(keyOf(known));
      if (!known || isLater) byId.set(record.id, record);
    }
    this.#byId = byId;
    return [...byId.values()];
  }

  async find(id: NodeId): Promise<PeerRecord | undefined> {
    return (await this.discover()).find((record) => record.id === id);
  }

  /**
   * Returns the key in a caller's record. Strangers can call at will, so the cache is refilled at most
   * every 30 s. With `signal`, it waits for that rather than do without.
   */
  async keyOfCaller(
    id: NodeId,
    presented: Buffer,
    signal?: AbortSignal,
  ): Promise<Buffer | undefined> {
    const cached = (): Buffer | undefined => {
      const record = this.#byId.get(id);
      return record && keyOf(record);
    };
    const isConfirmed = (): boolean =>
      cached()?.equals(presented) === true && (this.#byId.get(id)?.expiresAtMs ?? 0) > Date.now();
    if (!isConfirmed()) await this.#refill;
    if (isConfirmed()) return presented;
    const waitMs = (): number => this.#refilledMs + REFILL_MS - performance.now();
    if (signal && waitMs() > 0) await pause(systemClock, waitMs() + 10, signal);
    if (waitMs() <= 0) {
      this.#refilledMs = performance.now();
      this.#refill = this.discover().catch(() => undefined);
    }
    await this.#refill;
    return cached();
  }
}
