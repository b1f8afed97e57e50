import { EventEmitter } from 'node:events';
import { x25519 } from '@noble/curves/ed25519.js';
import { pause, systemClock, type Clock, type Timer } from '../../util/clock.js';
import { canonicalBase64 } from '../../wire/presence.js';
import type { Reservation } from '../relay/reserve.js';
import type { Peer } from '../peer.js';
import { PresenceError, callApi, failure, type Answer } from './http.js';
import { publicRouteOf } from './public-route.js';
import { openPresence, presenceId, sealPresence } from './record.js';
import type { PresenceRelay, Whereabouts } from './record.js';

const TTL_SECONDS = 590;
const REPOST_MS = 300_000;
const RETRY_MS = 60_000;
const CLOCK_TOLERANCE_MS = 5000;

const isAccepted = ({ status, body }: Answer): boolean => status === 200 && body.ok === true;

export interface PresenceOptions {
  /** The part of the URL before `/v1/presence`, such as `https://relay.example.org/api`. */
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
  /** What to add to the local clock to get the server's, as its Date header gives it. */
  #clockOffsetMs = 0;
  #isApiConfirmed = false;

  constructor({ url, privateKey, timeoutMs = 10_000, clock = systemClock }: PresenceOptions) {
    super();
    if (!/^https?:\/\//i.test(url.trim()))
      throw new TypeError('url must start with http:// or https://');
    if (privateKey && privateKey.length !== 32)
      throw new TypeError('privateKey must be 32 raw bytes');
    this.#privateKey = Uint8Array.from(privateKey ?? x25519.utils.randomSecretKey());
    this.publicKey = x25519.getPublicKey(this.#privateKey);
    this.#endpoint = `${new URL(url).href.replace(/\/+$/, '')}/v1/presence`;
    this.#timeoutMs = timeoutMs;
    this.#clock = clock;
  }

  /** Posts one record, which lasts just under ten minutes. */
  async publish(friend: Uint8Array, relays: readonly PresenceRelay[]): Promise<void> {
    let answer = await this.#post(friend, relays);
    // The expiry follows the server's clock. Too early, the record lapses soon; too late, it blocks the next post.
    const behindMs = answer.dateMs + 500 - this.#serverNowMs();
    const isWrong = isAccepted(answer)
      ? behindMs > CLOCK_TOLERANCE_MS
      : Math.abs(behindMs) > CLOCK_TOLERANCE_MS;
    if (isWrong) {
      this.#clockOffsetMs += behindMs;
      answer = await this.#post(friend, relays);
    }
    if (answer.status === 404) throw this.#wrongUrl(answer);
    if (!isAccepted(answer)) throw failure(answer);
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
      const settle = (delayMs: number): void => {
        isPosting = false;
        if (isStopped) return;
        if (isOutdated) post();
        else timer = this.#clock.after(delayMs, post);
      };
      this.#publishReservation(friend, peer.reservation).then(
        (relays) => {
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
    if (answer.status === 404) {
      if (answer.body.error !== 'not_found') throw this.#wrongUrl(answer);
      await this.#confirmApi();
      return { status: 'missing' };
    }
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

  #serverNowMs(): number {
    return this.#clock.wallMs() + this.#clockOffsetMs;
  }

  #post(friend: Uint8Array, relays: readonly PresenceRelay[]): Promise<Answer> {
    const since = Math.floor(this.#serverNowMs() / 1000);
    const post = sealPresence(this.#privateKey, friend, { relays, since, ttl: TTL_SECONDS });
    return callApi(this.#endpoint, this.#timeoutMs, post);
  }

  async #publishReservation(
    friend: Uint8Array,
    reservation?: Reservation,
  ): Promise<PresenceRelay[]> {
    const relays = reservation
      ? [{ server: await publicRouteOf(reservation), pubkey: '', region: '' }]
      : [];
    await this.publish(friend, relays);
    return relays;
  }

  /** Tells a wrong URL from a missing record, which both give 404: only the real API answers a bad id with 400. */
  async #confirmApi(): Promise<void> {
    if (this.#isApiConfirmed) return;
    const answer = await callApi(`${this.#endpoint}/0`, this.#timeoutMs);
    if (answer.status === 404) throw this.#wrongUrl(answer);
    this.#isApiConfirmed = answer.status === 400;
  }

  #wrongUrl({ status }: Answer): PresenceError {
    const { pathname } = new URL(this.#endpoint);
    return new PresenceError('wrong_url', status, `there is no presence API at ${pathname}`);
  }
}
