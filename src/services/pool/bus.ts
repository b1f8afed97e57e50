import { every, type Clock, type Timer } from '../../util/clock.js';
import { MessageCipher } from './message-cipher.js';
import type { Message, MessageBody, Summary, Update } from './messages.js';
import type { Store } from './store.js';

const HEARTBEAT_MS = 1000;
export const UPDATES_PER_MESSAGE = 100;

export interface BusOwner {
  readonly summary: () => Summary;
  receive(message: Message): void;
}

/** Sends encrypted messages between members, over the store's publish and subscribe. */
export class Bus {
  readonly #store: Store;
  readonly #cipher: MessageCipher<Message>;
  readonly #owner: BusOwner;
  readonly #heartbeat: Timer;
  #pending: Update[] = [];
  #sequence = 0;

  constructor(clock: Clock, store: Store, owner: BusOwner) {
    this.#store = store;
    this.#cipher = new MessageCipher(store.secret, 'pool letters');
    this.#owner = owner;
    this.#heartbeat = every(clock, HEARTBEAT_MS, () => this.flush());
    store.on('up', () => this.flush());
    store.on('message', (encrypted) => {
      const message = this.#cipher.decrypt(encrypted);
      if (message) owner.receive(message);
    });
  }

  /** Sends to every member, this one too. Updates of one event loop iteration share a message. */
  broadcast(update: Update): void {
    const count = this.#pending.push(update);
    if (count === UPDATES_PER_MESSAGE) this.flush();
    else if (count === 1) setImmediate(() => this.flushPending());
  }

  flushPending(): void {
    if (this.#pending.length > 0) this.flush();
  }

  /** A broadcast that cannot be sent still uses its number, so the others notice the loss. */
  flush(): void {
    const facts = this.#pending;
    this.#pending = [];
    this.send('all', { type: 'news', number: ++this.#sequence, ...this.#owner.summary(), facts });
  }

  send(to: string, body: MessageBody): void {
    const store = this.#store;
    if (store.isUp) store.publish(to, this.#cipher.encrypt({ from: store.self, ...body }));
  }

  leave(): void {
    this.#heartbeat.cancel();
    this.flush();
    this.send('all', { type: 'leaving' });
  }
}
