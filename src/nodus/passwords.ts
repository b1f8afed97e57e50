import { randomBytes, scrypt, timingSafeEqual } from 'node:crypto';
import type { Payer } from '../net/connection-limiter.js';
import { Turns } from '../util/turns.js';
import { MINUTE_MS, type Clock } from '../util/clock.js';
import { ExpiringMap } from '../util/expiring-map.js';
import { MAX_QUOTA_WINDOWS } from '../util/quota.js';
import { tooManyRequests } from './http/client.js';

/** scrypt's N, r and p. It is one of OWASP's recommended sets, and takes 16 MiB. */
const COST = [2 ** 14, 8, 5];
const MAX_WAITING = 64;
const MAX_FAILURES = 10;
const FAILURE_WINDOW_MS = 5 * MINUTE_MS;

function derive(password: string, salt: string, [N, r, p]: readonly number[]): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    scrypt(password, salt, 32, { N, r, p }, (error, key) => (error ? reject(error) : resolve(key)));
  });
}

/** The result is `scrypt$N$r$p$salt$key`, so that the cost can be raised later. */
export async function hashPassword(password: string): Promise<string> {
  const salt = randomBytes(16).toString('hex');
  const key = await derive(password.normalize(), salt, COST);
  return ['scrypt', ...COST, salt, key.toString('hex')].join('$');
}

/** Tries the NFC, NFD and raw forms: keyboards compose accents differently, and older hashes were not normalised. */
async function matches(password: string, hash: string): Promise<boolean> {
  const [, N, r, p, salt = '', key = ''] = hash.split('$');
  for (const spelling of new Set([password.normalize(), password.normalize('NFD'), password])) {
    const derived = await derive(spelling, salt, [N, r, p].map(Number));
    if (timingSafeEqual(derived, Buffer.from(key, 'hex'))) return true;
  }
  return false;
}

/** A dummy hash for unknown emails, so that timing does not reveal whether an account exists. */
const NO_ACCOUNT = ['scrypt', ...COST, 'none', '0'.repeat(64)].join('$');

/** Hashes one password at a time, taking the addresses in turn, and limits each address's wrong guesses. */
export class Passwords {
  readonly #clock: Clock;
  readonly #queue = new Turns();
  /** The times of each address's last failures. */
  readonly #failures: ExpiringMap<number[]>;

  constructor(clock: Clock) {
    this.#clock = clock;
    this.#failures = new ExpiringMap(clock, () => MAX_QUOTA_WINDOWS);
  }

  refuseIfGuessing(client: Payer): void {
    if (this.#recentFailures(client).length >= MAX_FAILURES) throw tooManyRequests();
  }

  hash(client: Payer, password: string): Promise<string> {
    return this.#inTurn(client, () => hashPassword(password));
  }

  async check(client: Payer, password: string, hash = NO_ACCOUNT): Promise<boolean> {
    this.refuseIfGuessing(client);
    return this.#inTurn(client, async () => {
      // Check again: guesses queued ahead of this one may have reached the limit.
      this.refuseIfGuessing(client);
      if (await matches(password, hash)) return true;
      const failures = [...this.#recentFailures(client), this.#clock.monotonicMs()];
      this.#failures.set(client.address, failures, FAILURE_WINDOW_MS);
      return false;
    });
  }

  #recentFailures({ address }: Payer): number[] {
    const sinceMs = this.#clock.monotonicMs() - FAILURE_WINDOW_MS;
    return (this.#failures.get(address) ?? []).filter((atMs) => atMs > sinceMs);
  }

  async #inTurn<T>({ share }: Payer, work: () => Promise<T>): Promise<T> {
    if (this.#queue.waitingFor(share) >= MAX_WAITING) throw tooManyRequests();
    return this.#queue.run(work, share);
  }
}
