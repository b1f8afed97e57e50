import { pause } from '../../util/clock.js';
import { TokenBucket } from '../../util/token-bucket.js';
import type { NodeId } from '../../wire/ids.js';
import { isKeyId, mayHaveKey } from '../../wire/key-id.js';
import type { Candidate, PeerRecord } from '../../wire/records.js';
import { X509_PREFIX, rawKey } from '../../wire/signature.js';
import { StreamError } from '../errors.js';
import { discoverAll } from './discovery.js';
import { RelayConnection, type Network } from './connection.js';
import type { Relays } from './relays.js';

/** Who is called. It has a key and candidates if it was given as a record. */
export type Target = Pick<PeerRecord, 'id'> & Partial<PeerRecord>;

export const bestDirectAddress = (candidates: readonly Candidate[] = []): string | undefined =>
  candidates.filter(({ kind }) => kind !== 'relay').toSorted((a, b) => b.priority - a.priority)[0]
    ?.address;

const keyOf = ({ publicKey }: { readonly publicKey: Buffer }): Buffer =>
  Buffer.concat([X509_PREFIX, rawKey(publicKey)]);

/** Discovers the world's records at every relay, and remembers them to check callers against. */
export class Records {
  readonly #network: Network;
  readonly #relays: Relays;
  #byId = new Map<NodeId, PeerRecord>();
  readonly #lookups = new TokenBucket({ burst: 5, perSecond: 0.5 });
  #refill: Promise<unknown> | undefined;

  constructor(network: Network, relays: Relays) {
    this.#network = network;
    this.#relays = relays;
  }

  /** If relays disagree on an id's key, the earlier relay is believed. */
  async discover(): Promise<PeerRecord[]> {
    const network = this.#network;
    const ask = (relay: string): Promise<PeerRecord[]> =>
      RelayConnection.use(network, relay, (connection) => discoverAll(connection, network));
    const byId = new Map<NodeId, PeerRecord>();
    for (const record of (await this.#relays.all(ask)).flat()) {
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

  /** Adds the key from the target's record, unless it was given or the id proves it. */
  async withKey(target: Target): Promise<Target> {
    if (isKeyId(target.id) && !target.publicKey) return target;
    const record = target.publicKey ? target : await this.find(target.id);
    const { publicKey, candidates = [] } = record ?? target;
    if (!publicKey) throw new StreamError('no-record');
    if (!mayHaveKey(target.id, publicKey)) throw new StreamError('wrong-key');
    return { id: target.id, publicKey: keyOf({ publicKey }), candidates };
  }

  /**
   * Returns the key in a caller's record. Strangers can call at will, so lookups are limited.
   * With `signal`, it waits for the next lookup rather than do without.
   */
  async keyOfCaller(
    id: NodeId,
    presented: Buffer,
    signal?: AbortSignal,
  ): Promise<Buffer | undefined> {
    const { clock } = this.#network;
    const cached = (): Buffer | undefined => {
      const record = this.#byId.get(id);
      return record && keyOf(record);
    };
    const isConfirmed = (): boolean =>
      cached()?.equals(presented) === true &&
      (this.#byId.get(id)?.expiresAtMs ?? 0) > clock.wallMs();
    if (!isConfirmed()) await this.#refill;
    if (isConfirmed()) return presented;
    const waitMs = this.#lookups.waitMs(clock.monotonicMs());
    if (signal && waitMs > 0) await pause(clock, waitMs + 10, signal);
    if (this.#lookups.tryTake(clock.monotonicMs()))
      this.#refill = this.discover().catch(() => undefined);
    await this.#refill;
    return cached();
  }
}
