import { randomUUID } from 'node:crypto';
import { EventEmitter } from 'node:events';
import { RESP_TYPES, createClient } from '@redis/client';
import { every, type Clock, type Timer } from '../../util/clock.js';
import { messageOf } from '../../util/errors.js';
import { deriveSecret } from '../../wire/identity.js';
import type { SharedStore } from '../service.js';
import { POOL_VERSION } from './messages.js';

const CHECK_MS = 500;
/** With no sign of life for this long, the store counts as hung. */
const SILENCE_MS = 3000;
/** The limit on unacknowledged messages. Further ones are dropped, and their readers catch up later. */
export const MAX_UNSENT_BYTES = 8 * 1024 * 1024;

const newClient = (url: string) =>
  createClient({
    url,
    socket: { reconnectStrategy: false, noDelay: true },
    disableOfflineQueue: true,
    disableClientInfo: true,
    maintNotifications: 'disabled',
    commandOptions: { timeout: 0 },
  });
type Client = ReturnType<typeof newClient>;

interface Session {
  readonly commands: Client;
  readonly messages: Client;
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
  isRejectingWrites = false;
  readonly #clock: Clock;
  readonly #url: string;
  readonly #checks: Timer;
  #session: Session | undefined;

  /** The owner must publish to `all` every second: receiving that shows that the store is alive. */
  constructor(clock: Clock, url: string, secret: Uint8Array) {
    super();
    const poolName = deriveSecret(secret, 'pool name').toString('hex', 0, 8);
    this.prefix = `nodera-rendezvous:${POOL_VERSION}:${poolName}:`;
    this.secret = secret;
    this.#clock = clock;
    this.#url = url;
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
    session.commands.sendCommand(['PUBLISH', this.prefix + to, message]).then(
      () => (session.unsentBytes -= message.length),
      (error: unknown) => this.#fail(session, messageOf(error)),
    );
  }

  /** Bulk strings in the reply are Buffers. */
  async command<T>(...args: (string | Buffer)[]): Promise<T> {
    if (!this.#session?.isUp) throw new Error('the store is down');
    const typeMapping = { [RESP_TYPES.BLOB_STRING]: Buffer };
    return this.#session.commands.sendCommand<T>(args, { typeMapping }).catch((error: unknown) => {
      throw new Error(this.#withoutSecrets(messageOf(error)));
    });
  }

  close(): void {
    this.#checks.cancel();
    this.removeAllListeners();
    if (this.#session) this.#fail(this.#session, 'closed');
  }

  #check(): void {
    const session = this.#session;
    if (!session) void this.#connect();
    else if (this.#clock.monotonicMs() - session.heardMs > SILENCE_MS)
      this.#fail(session, 'it does not answer');
  }

  async #connect(): Promise<void> {
    const commands = newClient(this.#url);
    const messages = newClient(this.#url);
    const heardMs = this.#clock.monotonicMs();
    const session = { commands, messages, isUp: false, heardMs, unsentBytes: 0 };
    const fail = (error: unknown): void => this.#fail(session, messageOf(error));
    const receive = (message: Buffer): void => {
      session.heardMs = this.#clock.monotonicMs();
      // A message can come in the same read as the subscription's confirmation, and need an answer.
      this.#markUp(session);
      if (this.#session === session) this.emit('message', message);
    };
    this.#session = session;
    try {
      await Promise.all([commands, messages].map((client) => client.on('error', fail).connect()));
      await messages.subscribe([`${this.prefix}all`, this.prefix + this.self], receive, true);
      this.#markUp(session);
    } catch (error) {
      fail(error);
    }
  }

  #markUp(session: Session): void {
    if (this.#session !== session || session.isUp) return;
    session.isUp = true;
    this.emit('up');
  }

  #fail(session: Session, cause: string): void {
    for (const client of [session.commands, session.messages]) if (client.isOpen) client.destroy();
    if (this.#session !== session) return;
    this.#session = undefined;
    this.emit('down', this.#withoutSecrets(cause));
  }

  /** A server that does not know a command quotes its arguments, the password or an id among them. */
  #withoutSecrets(cause: string): string {
    const password = decodeURIComponent(new URL(this.#url).password);
    const brief = cause.replace(/,? with args.*/s, '');
    return password ? brief.replaceAll(password, '********') : brief;
  }
}
