import { randomBytes } from 'node:crypto';
import { newSigner, signedPeer } from './records.js';
import { sleep } from './wait.js';

const FIRST_BACK_OFF_MS = 500;
const LONGEST_BACK_OFF_MS = 30_000;
const HANDSHAKE_BYTES = 32;

/** A peer with the Java one's habits: events only, one connection per request, and no renewals. */
export class JavaLikePeer {
  #signer = newSigner();
  #control;
  #stopped = false;
  id = this.#signer.id;

  constructor(relay, namespace, from) {
    Object.assign(this, { relay, namespace, from });
  }

  /** It reserves first and registers afterwards. */
  async start() {
    await this.#reserve();
    await this.relay.register(signedPeer(this.#signer, this.namespace), this.from);
    void this.#accept();
  }

  stop() {
    this.#stopped = true;
    this.#control.close();
  }

  /** Resolves to `refused`, `cut`, or `whole` after `chats` echoes 100 ms apart. */
  async call(target, chats) {
    const wire = await this.relay.open(this.from);
    const echoes = async (bytes) => bytes.equals(await wire.write(bytes).read(bytes.length));
    try {
      wire.send('connect', { namespace: this.namespace, source: this.id, target });
      if (!(await echoes(randomBytes(HANDSHAKE_BYTES)))) return 'refused';
      for (let i = 0; i < chats; i++) {
        await sleep(100);
        if (!(await echoes(randomBytes(500)))) return 'cut';
      }
      return 'whole';
    } finally {
      wire.close();
    }
  }

  async #reserve() {
    for (let delayMs = FIRST_BACK_OFF_MS; !this.#stopped; delayMs *= 2) {
      const wire = await this.relay.reserve(this.namespace, this.id, this.from).catch(() => {});
      if (wire?.grant?.accepted) return void (this.#control = wire);
      wire?.close();
      await sleep(Math.min(delayMs, LONGEST_BACK_OFF_MS));
    }
  }

  async #accept() {
    while (!this.#stopped) {
      const wire = this.#control;
      let message;
      do message = await wire.next().catch(() => ({ type: 'drainNotice' }));
      while (message?.type === 'drainNotice');
      // It reserves again only once the handshake is over.
      const handshake = message && (await wire.read(HANDSHAKE_BYTES));
      if (handshake?.length)
        wire.write(handshake).socket.removeAllListeners('data').pipe(wire.socket);
      else wire.close();
      if (!this.#stopped) await this.#reserve();
    }
  }
}
