import { randomUUID } from 'node:crypto';
import { EventEmitter } from 'node:events';
import { RESP_TYPES } from '@redis/client';
import { every, type Clock, type Timer } from '../../util/clock.js';
import { deriveSecret } from '../../wire/identity.js';
import { hexBytes } from '../../wire/ids.js';
import type { SharedStore } from '../service.js';
import { POOL_VERSION } from './messages.js';
import type { Settings } from './settings.js';
import { checkServer, explain, newClients, secureContextOf, type Clients } from './store-client.js';

const CHECK_MS = 500;
const ROLE_CHECK_MS = 1000;
/** With no sign of life for this long, the store counts as hung. */
const SILENCE_MS = 3000;
/** Past this many unacknowledged bytes, messages are dropped. The other members pull what they missed later. */
export const MAX_UNSENT_BYTES = 8 * 1024 * 1024;

interface Session {
  /** Undefined while the store's name is being looked up. */
  clients?: Clients;
  checkedMs: number;
  isUp: boolean;
  heardMs: number;
  unsentBytes: number;
}

interface StoreEvents {
  up: [];
  /** Emitted again for each connection attempt that fails. */
  down: [cause: string];
  message: [message: Buffer];
}

/** The connection to Valkey or Redis. While that is down it queues nothing, and keeps reconnecting. */
export class Store extends EventEmitter<StoreEvents> implements SharedStore {
  /** New at each start, so that a restarted member is never taken for its old self. */
  readonly self = randomUUID();
  /** Derived from the secret, so that several pools can share one store. */
  readonly prefix: string;
  readonly secret: Uint8Array;
  fault = '';
  connections = 0;
  /** How many members received the last broadcast, this one included. */
  subscribers = Infinity;
  readonly #clock: Clock;
  readonly #settings: Settings;
  readonly #checks: Timer;
  #session: Session | undefined;

  /** The caller must publish to `all` every second. Receiving those messages is the store's liveness check. */
  constructor(clock: Clock, settings: Settings) {
    super();
    // Throws now if the TLS files are unusable, so that the daemon fails to start.
    secureContextOf(settings);
    this.secret = hexBytes(settings.pool_secret_hex);
    const poolName = deriveSecret(this.secret, 'pool name').toString('hex', 0, 8);
    this.prefix = `nodera-rendezvous:${POOL_VERSION}:${poolName}:`;
    this.#clock = clock;
    this.#settings = settings;
    this.#checks = every(clock, CHECK_MS, () => this.#check());
    this.#check();
  }

  get isUp(): boolean {
    return this.#session?.isUp === true;
  }

  get unsentBytes(): number {
    return this.#session?.unsentBytes ?? 0;
  }

  /** `to` is `all`, or one member's `self`. */
  publish(to: string, message: Buffer): void {
    const session = this.#session;
    if (!session?.isUp || session.unsentBytes > MAX_UNSENT_BYTES) return;
    session.unsentBytes += message.length;
    session.clients?.commands.sendCommand<number>(['PUBLISH', this.prefix + to, message]).then(
      (receivers) => {
        session.unsentBytes -= message.length;
        if (to === 'all') this.subscribers = receivers;
      },
      (error: unknown) => this.#fail(session, error),
    );
  }

  /** Bulk strings in the reply are Buffers. */
  async command<T>(...args: (string | Buffer)[]): Promise<T> {
    const clients = this.isUp && this.#session?.clients;
    if (!clients) throw new Error('the store is down');
    const typeMapping = { [RESP_TYPES.BLOB_STRING]: Buffer };
    return clients.commands.sendCommand<T>(args, { typeMapping }).catch((error: unknown) => {
      throw new Error(explain(error, this.#settings));
    });
  }

  close(): void {
    this.#checks.cancel();
    this.removeAllListeners();
    if (this.#session) this.#fail(this.#session, 'closed');
  }

  #check(): void {
    const session = this.#session;
    const nowMs = this.#clock.monotonicMs();
    if (!session) {
      void this.#connect();
    } else if (nowMs - session.heardMs > SILENCE_MS) {
      this.#fail(session, session.clients ? 'it does not answer' : 'no address for it answers yet');
    } else if (session.clients && session.isUp && nowMs - session.checkedMs >= ROLE_CHECK_MS) {
      // A failover can turn this server into a replica. Reconnecting then reaches the new primary.
      session.checkedMs = nowMs;
      checkServer(session.clients).catch((error: unknown) => this.#fail(session, error));
    }
  }

  async #connect(): Promise<void> {
    const nowMs = this.#clock.monotonicMs();
    const session: Session = { isUp: false, heardMs: nowMs, checkedMs: nowMs, unsentBytes: 0 };
    const fail = (error: unknown): void => this.#fail(session, error);
    const receive = (message: Buffer): void => {
      session.heardMs = this.#clock.monotonicMs();
      // A message can arrive before `subscribe` resolves, and replying to it needs the session to be up.
      this.#markUp(session);
      if (this.#session === session) this.emit('message', message);
    };
    this.#session = session;
    try {
      const clients = await newClients(this.#settings);
      if (this.#session !== session) return;
      session.clients = clients;
      session.heardMs = this.#clock.monotonicMs();
      await Promise.all(Object.values(clients).map((client) => client.on('error', fail).connect()));
      await checkServer(clients);
      await clients.messages.subscribe(
        [`${this.prefix}all`, this.prefix + this.self],
        receive,
        true,
      );
      this.#markUp(session);
    } catch (error) {
      fail(error);
    }
  }

  #markUp(session: Session): void {
    if (this.#session !== session || session.isUp) return;
    session.isUp = true;
    this.connections++;
    this.emit('up');
  }

  #fail(session: Session, error: unknown): void {
    for (const client of session.clients ? Object.values(session.clients) : [])
      if (client.isOpen) client.destroy();
    if (this.#session !== session) return;
    this.#session = undefined;
    this.emit('down', explain(error, this.#settings));
  }
}
