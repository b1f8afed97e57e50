import { setImmediate } from 'node:timers/promises';
import { Turns } from '../../util/turns.js';
import { MINUTE_MS, type Clock } from '../../util/clock.js';
import { messageOf } from '../../util/errors.js';
import { ExpiringMap } from '../../util/expiring-map.js';
import type { Activity } from '../activity.js';
import type { Database } from '../store/database.js';
import { Subscriptions, type Category, type Subscription } from '../store/subscriptions.js';
import { DELIVERY_MS, pushToBrowser, pushToPhones, type Notice } from './services.js';
import type { PushSettings } from './settings.js';

/** Limits on concurrent deliveries. The second keeps one account's slow push service from blocking the others. */
const [MAX_DELIVERIES, MAX_PER_ACCOUNT] = [64, 8];
/** Past this many deliveries that wait, an account's further ones are dropped. */
const MAX_WAITING = 1000;

/** Sends a notice. Resolves to one flag for each recipient: true if its subscription no longer exists. */
type Push<S> = (recipients: S[], signal: AbortSignal) => Promise<boolean[]>;

const TEXTS: Record<Category, Omit<Notice, 'data'>> = {
  conflicts: {
    title: 'A file has a conflict',
    body: 'Two devices changed the same file. Open Nodus to choose a version.',
  },
  sync_complete: { title: 'Your upload is stored', body: 'A storage node now has all of it.' },
  device_offline: {
    title: 'A storage node is offline',
    body: 'Uploads for it wait at the relay until it is back.',
  },
};

/** Sends an account's push notices in the background. Accounts take turns. */
export class Notices {
  readonly subscriptions: Subscriptions;
  readonly #settings: PushSettings;
  readonly #clock: Clock;
  readonly #db: Database;
  readonly #activity: Activity;
  readonly #turns = new Turns(MAX_DELIVERIES);
  /** The queue of each account that has deliveries running or waiting. */
  readonly #queues = new Map<string, Turns>();
  /** The accounts that have had a `sync_complete` in the last minute. */
  readonly #lately: ExpiringMap<true>;

  constructor(settings: PushSettings, clock: Clock, db: Database, activity: Activity) {
    this.subscriptions = new Subscriptions(db);
    this.#settings = settings;
    this.#clock = clock;
    this.#db = db;
    this.#activity = activity;
    this.#lately = new ExpiringMap(clock);
  }

  /** Inside a transaction, the notice goes only if that commits. */
  send(accountId: string, category: Category): void {
    const { vapid_public_key, expo_push_url } = this.#settings;
    if (vapid_public_key || expo_push_url)
      this.#db.afterCommit(() => this.#sendNow(accountId, category));
  }

  #sendNow(accountId: string, category: Category): void {
    if ((this.#queues.get(accountId)?.size ?? 0) >= MAX_WAITING) {
      this.#activity.warn('a push notice is dropped', 'too many wait');
      return;
    }
    if (category === 'sync_complete' && this.#lately.get(accountId)) return;
    const settings = this.#settings;
    const browsers = settings.vapid_public_key
      ? this.subscriptions.wanting(accountId, 'browser', category)
      : [];
    const phones = settings.expo_push_url
      ? this.subscriptions.wanting(accountId, 'phone', category)
      : [];
    if (category === 'sync_complete' && browsers.length + phones.length > 0)
      this.#lately.set(accountId, true, MINUTE_MS);

    const notice = { ...TEXTS[category], data: { type: category } };
    for (const browser of browsers) {
      void this.#enqueue(accountId, [browser], async (_recipients, signal) => [
        await pushToBrowser(settings, browser.address, notice, signal),
      ]);
    }
    if (phones.length === 0) return;
    void this.#enqueue(accountId, phones, (recipients, signal) =>
      pushToPhones(
        settings,
        recipients.map(({ address }) => address.token),
        notice,
        signal,
      ),
    );
  }

  async #enqueue<S extends Subscription>(
    accountId: string,
    recipients: S[],
    push: Push<S>,
  ): Promise<void> {
    const queue = this.#queues.get(accountId) ?? new Turns(MAX_PER_ACCOUNT);
    this.#queues.set(accountId, queue);
    await queue.run(() =>
      this.#turns.run(() => this.#deliver(accountId, recipients, push), accountId),
    );
    if (queue.size === 0 && this.#queues.get(accountId) === queue) this.#queues.delete(accountId);
  }

  /** It never rejects. */
  async #deliver<S extends Subscription>(
    accountId: string,
    queued: S[],
    push: Push<S>,
  ): Promise<void> {
    // The request that caused the notice is answered first.
    await setImmediate();
    const limit = new AbortController();
    const timer = this.#clock.after(DELIVERY_MS, () => limit.abort());
    try {
      // A device may have been revoked while the delivery waited.
      const recipients = queued.filter((each) => this.subscriptions.has(accountId, each));
      const areGone = recipients.length > 0 ? await push(recipients, limit.signal) : [];
      for (const [index, gone] of recipients.entries())
        if (areGone[index] && this.subscriptions.has(accountId, gone))
          this.subscriptions.remove(accountId, gone.kind, gone.key);
    } catch (error) {
      const cause = limit.signal.aborted ? 'no answer within 10 s' : messageOf(error);
      this.#activity.warn('a push notice is not delivered', queued[0]?.kind ?? '', { cause });
    } finally {
      timer.cancel();
    }
  }
}
