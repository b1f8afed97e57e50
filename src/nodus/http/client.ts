// Finds a request's client address, and rate-limits by it.
import type { IncomingMessage } from 'node:http';
import { canonicalIp } from '../../net/address.js';
import { payerAt, type Payer } from '../../net/connection-limiter.js';
import { senderOf } from '../../net/forwarded.js';
import type { Clock } from '../../util/clock.js';
import { ExpiringMap } from '../../util/expiring-map.js';
import { MAX_QUOTA_WINDOWS } from '../../util/quota.js';
import { TokenBucket, type Rate } from '../../util/token-bucket.js';
import { HttpError } from '../protocol/errors.js';
import type { Settings } from '../settings.js';

export const payerOf = (ip = '0.0.0.0'): Payer => payerAt(canonicalIp(ip));

export const clientOf = (request: IncomingMessage, settings: Settings): Payer =>
  payerOf(senderOf(request, settings.trusted_proxies, settings.trust_proxy));

export const tooManyRequests = (): HttpError => new HttpError(429, 'rate_limit_exceeded');

const RATES = {
  redeem: { burst: 10, perSecond: 2 },
  verifyToken: { burst: 10, perSecond: 2 },
  verifyNode: { burst: 20, perSecond: 5 },
  recovery: { burst: 5, perSecond: 1 },
} satisfies Record<string, Rate>;
export type RateName = keyof typeof RATES;

/** Limits the routes that need no login, by address. */
export class RateLimits {
  readonly #clock: Clock;
  readonly #buckets: ExpiringMap<TokenBucket>;

  constructor(clock: Clock) {
    this.#clock = clock;
    this.#buckets = new ExpiringMap(clock, () => MAX_QUOTA_WINDOWS);
  }

  spend(name: RateName, { address }: Payer): void {
    const [key, rate] = [`${name} ${address}`, RATES[name]];
    const bucket = this.#buckets.get(key) ?? new TokenBucket(rate);
    if (!bucket.tryTake(this.#clock.monotonicMs())) throw tooManyRequests();
    this.#buckets.set(key, bucket, (1000 * rate.burst) / rate.perSecond);
  }
}
