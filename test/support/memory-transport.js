import { newPipe } from './pipe.js';

const QUEUE_BYTES = 1 << 20;
const failure = (code) => Object.assign(new Error(code), { code });

/** The listening side of a transport with no socket in it, and a way to connect to that. */
export class MemoryTransport {
  #listeners = new Map();
  #lastPort = 1024;

  async listen({ host, port, accept, unbuffered }) {
    const address = { host, port: port || ++this.#lastPort };
    this.#listeners.set(address.port, { accept, unbuffered });
    return { address, close: () => this.#listeners.delete(address.port) };
  }

  /** Resolves to a stream that can be reset as a socket can. */
  async connect(to, from = to.host) {
    const places = [{ host: from, port: ++this.#lastPort }, to];
    const listener = this.#listeners.get(places[1].port);
    if (!listener) throw failure('ECONNREFUSED');
    const highWaterMark = listener.unbuffered ? 1 : undefined;
    const ends = newPipe({ queueBytes: QUEUE_BYTES, highWaterMark });
    const [near, far] = ends.map((stream, side) => {
      const failOther = () => ends[1 - side].destroy(failure('ECONNRESET'));
      return {
        stream: stream.on('unread', () => setImmediate(failOther)),
        socket: stream,
        local: places[side],
        remote: places[1 - side],
        keepAlive() {},
        confirmEnd() {},
        reset() {
          setImmediate(failOther);
          stream.destroy();
        },
      };
    });
    listener.accept(far);
    return Object.assign(near.stream, { resetAndDestroy: near.reset });
  }
}
