// The logic of the three routes, without their HTTP.
import { hmac } from '@noble/hashes/hmac.js';
import { sha256 } from '@noble/hashes/sha2.js';
import type { Address } from '../../net/address.js';
import type { ShareKey } from '../../net/shares.js';
import type { Clock } from '../../util/clock.js';
import { Quota } from '../../util/quota.js';
import type { Fault } from './outcomes.js';
import type { PresenceStore } from './table.js';
import { isId, verifyPost, type Body } from './validate.js';

const PER_MINUTE = { postsByKey: 60, postsByAddress: 240, lookups: 240 };
type Limit = keyof typeof PER_MINUTE;

export type Result =
  Fault | { readonly ok: true } | { readonly blob: string; readonly exp: number };

const latin1 = (bytes: Uint8Array): string => Buffer.from(bytes).toString('latin1');

export class PresenceApi {
  readonly #clock: Clock;
  readonly #store: PresenceStore;
  readonly #ownerSecret: Uint8Array;
  readonly #quota: Quota<{ requests: number }>;

  constructor(clock: Clock, store: PresenceStore, ownerSecret: Uint8Array) {
    this.#clock = clock;
    this.#store = store;
    this.#ownerSecret = ownerSecret;
    this.#quota = new Quota(
      clock,
      () => 60_000,
      () => ({ requests: 0 }),
    );
  }

  /** Counts a request, and returns false if it is over the rate limit. Only a hash of `who` is kept. */
  allows(limit: Limit, who: Address | Buffer): boolean {
    const key = limit + latin1(sha256(Buffer.from(who)));
    return ++this.#quota.of(key).requests <= PER_MINUTE[limit];
  }

  async post(body: Body, share: ShareKey): Promise<Result> {
    const writtenAtMs = this.#clock.wallMs();
    const post = verifyPost(body, Math.floor(writtenAtMs / 1000));
    if (typeof post === 'string') return post;
    // Check this after the signature, or anyone could use up the rate limit of another's key.
    if (!this.allows('postsByKey', post.from)) return 'rate_limited';
    const owner = latin1(hmac(sha256, this.#ownerSecret, post.from));
    const record = { blob: latin1(post.blob), exp: post.exp, writtenAtMs, owner };
    const verdict = await this.#store.put(post.id, record, share);
    return verdict === 'ok' ? { ok: true } : verdict;
  }

  async lookUp(id: unknown): Promise<Result> {
    if (!isId(id)) return 'invalid_id';
    const record = await this.#store.get(id);
    if (!record) return 'not_found';
    return { blob: Buffer.from(record.blob, 'latin1').toString('base64'), exp: record.exp };
  }
}
