import { EventEmitter } from 'node:events';
import { x25519 } from '@noble/curves/ed25519.js';
import { pause, systemClock, type Clock, type Timer } from '../../util/clock.js';
import { canonicalBase64 } from '../../wire/presence.js';
import type { Peer } from '../peer/peer.js';
import { PresenceError, callApi, failure } from './http.js';
import { openPresence, presenceId, sealPresence } from './record.js';
import type { PresenceRelay, Whereabouts } from './record.js';

const TTL_SECONDS = 590;
const REPOST_MS = 300_000;
const RETRY_MS = 60_000;

export interface PresenceOptions {
  /** What stands before `/v1/presence`, such as `https://relay.example.org/api`. */
  readonly url: string;
  /** A static X25519 key, as 32 raw bytes. Default: a new one. */
  readonly privateKey?: Uint8Array;
  /** For each request. Default 10 s. */
  readonly timeoutMs?: number;
  readonly clock?: Clock;
}

/** `forged` is a record under the pair's id that the friend did not seal. */
export type Lookup =
  ({ readonly status: 'found' } & Whereabouts) | { readonly status: 'missing' | 'forged' };

export interface PresenceEvents {
  /** A scheduled post was accepted. */
  published: [friend: Uint8Array, relays: readonly PresenceRelay[]];
  /** A scheduled post or lookup failed, and is being retried. */
  warning: [error: Error];
}

/** Tells chosen friends which relay this node is on, and finds theirs. Friends are X25519 public keys. */
export class Presence extends EventEmitter<PresenceEvents> {
  readonly publicKey: Uint8Array;
  readonly #privateKey: Uint8Array;
  readonly #endpoint: string;
  readonly #timeoutMs: number;
  readonly #clock: Clock;

  constructor({ url, privateKey, timeoutMs = 10_000, clock = systemClock }: PresenceOptions) {
    super();
    this.#privateKey = Uint8Array.from(privateKey ?? x25519.utils.randomSecretKey());
    this.publicKey = x25519.getPublicKey(this.#privateKey);
    this.#endpoint = `${new URL(url).href.replace(/\/+$/, '')}/v1/presence`;
    this.#timeoutMs = timeoutMs;
    this.#clock = clock;
  }

  /** Posts one record, which lasts just under ten minutes. */
  async publish(friend: Uint8Array, relays: readonly PresenceRelay[]): Promise<void> {
    const since = Math.floor(this.#clock.wallMs() / 1000);
    const post = sealPresence(this.#privateKey, friend, { relays, since, ttl: TTL_SECONDS });
    const answer = await callApi(this.#endpoint, this.#timeoutMs, post);
    if (answer.status !== 200 || answer.body.ok !== true) throw failure(answer);
  }

  /** Keeps `friend` told where `peer` is listening, until the returned function is called. */
  announce(peer: Pick<Peer, 'reservation' | 'on' | 'off'>, friend: Uint8Array): () => void {
    let timer: Timer | undefined;
    // One post at a time: two within a second have the same exp, so the later to arrive would win.
    let isPosting = false;
    let isOutdated = false;
    let isStopped = false;
    const post = (): void => {
      timer?.cancel();
      isOutdated = isPosting;
      if (isPosting) return;
      isPosting = true;
      const server = peer.reservation?.address;
      const relays = server ? [{ server, pubkey: '', region: '' }] : [];
      const settle = (delayMs: number): void => {
        isPosting = false;
        if (isStopped) return;
        if (isOutdated) post();
        else timer = this.#clock.after(delayMs, post);
      };
      this.publish(friend, relays).then(
        () => {
          settle(REPOST_MS);
          this.emit('published', friend, relays);
        },
        (error: unknown) => {
          settle(RETRY_MS);
          this.emit('warning', error as Error);
        },
      );
    };
    peer.on('reachability', post);
    if (peer.reservation) post();
    return () => {
      isStopped = true;
      timer?.cancel();
      peer.off('reachability', post);
    };
  }

  /** Rejects with a `PresenceError` where the request fails. */
  async lookUp(friend: Uint8Array): Promise<Lookup> {
    const id = presenceId(friend, this.publicKey);
    let answer = await callApi(`${this.#endpoint}/lookup`, this.#timeoutMs, { id });
    if (answer.status === 405) answer = await callApi(`${this.#endpoint}/${id}`, this.#timeoutMs);
    if (answer.status === 404 && answer.body.error === 'not_found') return { status: 'missing' };
    const blob = answer.status === 200 && canonicalBase64(answer.body.blob);
    if (!blob) throw failure(answer);
    const whereabouts = openPresence(this.#privateKey, friend, blob);
    return whereabouts ? { status: 'found', ...whereabouts } : { status: 'forged' };
  }

  /** Looks once a minute until the friend is on a relay. */
  async waitFor(
    friend: Uint8Array,
    { signal }: { signal?: AbortSignal } = {},
  ): Promise<Whereabouts> {
    for (;;) {
      signal?.throwIfAborted();
      const lookup = await this.lookUp(friend).catch((error: unknown) => {
        if (!(error instanceof PresenceError)) throw error;
        this.emit('warning', error);
      });
      if (lookup?.status === 'found' && lookup.relays.length > 0) return lookup;
      await pause(this.#clock, RETRY_MS, signal);
    }
  }
}
