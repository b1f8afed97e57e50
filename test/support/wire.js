import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { FrameReader } from '#dist/wire/frame-reader.js';
import { FLAG, readHeader } from '#dist/wire/frame.js';
import { decodeMessage, encodeMessage } from '#dist/wire/messages.js';
import { newId, newNamespace } from './records.js';

export const REQUEST = { flags: FLAG.request, correlation: 77n };
const PATIENCE_MS = 20_000;

/** A raw connection, on which a test controls every byte. */
export class Wire {
  ended = false;
  #reader = new FrameReader();
  #wake = () => {};

  constructor(socket) {
    this.socket = socket;
    socket.on('data', (chunk) => {
      this.#reader.push(chunk);
      this.#wake();
    });
    for (const event of ['end', 'error', 'close']) {
      socket.on(event, () => {
        this.ended = true;
        this.#wake();
      });
    }
  }

  get buffered() {
    return this.#reader.size;
  }

  write(...parts) {
    this.socket.write(Buffer.concat(parts.map((part) => Buffer.from(part))));
    return this;
  }

  send(type, body, envelope) {
    return this.write(encodeMessage(type, body, envelope));
  }

  /** The next frame's bytes, or undefined where the connection ends first. */
  async frame() {
    await this.#until(() => this.#reader.hasFrame);
    return this.#reader.hasFrame ? this.#reader.takeFrame() : undefined;
  }

  /** The next message, with its body's fields at the top level. */
  async next() {
    const frame = await this.frame();
    const message = frame && decodeMessage(frame);
    return frame && { type: message.type, ...message.body, header: readHeader(frame), frame };
  }

  async read(count, patienceMs) {
    await this.#until(() => this.buffered >= count, patienceMs);
    const bytes = this.#reader.peek().subarray(0, count);
    this.#reader.skip(bytes.length);
    return bytes;
  }

  async text(count) {
    return (await this.read(count)).toString();
  }

  /** Writes `text`, and resolves to true if it comes out at the circuit's `other` end. */
  async reaches(other, text) {
    this.write(text);
    return (await other.text(text.length)) === text;
  }

  /** All that arrives until the other end closes. */
  rest() {
    return this.read(Infinity);
  }

  close() {
    this.socket.destroy();
  }

  async #until(ready, patienceMs = PATIENCE_MS) {
    let timer;
    await new Promise((resolve, reject) => {
      timer = setTimeout(() => reject(new Error('nothing more arrived')), patienceMs);
      this.#wake = () => (ready() || this.ended) && resolve();
      this.#wake();
    }).finally(() => clearTimeout(timer));
  }
}

/** Talks to one daemon. `from` is any address in 127.0.0.0/8, standing in for another host. */
export class Dialler {
  #wires = new Set();

  /** `transport` is a MemoryTransport, or one of `WEBSOCKETS`. The default is TCP. */
  constructor(t, port, host = '127.0.0.1', transport = undefined) {
    Object.assign(this, { port, host, transport, route: `${host}:${port}` });
    t.teardown(() => this.hangUp());
  }

  hangUp() {
    for (const wire of this.#wires) wire.close();
  }

  /** Opens a connection on which no handshake has been made. */
  openBare(from) {
    return this.#open(this.transport?.hasHandshake ? undefined : this.transport, from);
  }

  /** `preamble` writes to the socket before any handshake, as a load balancer does. */
  async open(from, preamble) {
    const wire = await this.#open(this.transport, from, preamble);
    if (!this.transport?.hasHandshake) await preamble?.(wire.socket);
    return wire;
  }

  async #open(transport, from, preamble) {
    const { host, port } = this;
    const socket = transport
      ? await transport.connect({ host, port }, from, preamble)
      : connect({ host, port, localAddress: from, allowHalfOpen: true, noDelay: true });
    const wire = new Wire(socket);
    wire.ended = socket.destroyed;
    this.#wires.add(wire);
    socket.on('close', () => this.#wires.delete(wire));
    if (transport) return wire;
    await once(socket, 'connect').catch((error) => {
      if (error.code !== 'ECONNRESET') throw error;
    });
    return wire;
  }

  async ask(type, body, from) {
    const wire = await this.open(from);
    return wire
      .send(type, body, REQUEST)
      .next()
      .finally(() => wire.close());
  }

  /** `admitted`, the reason for the refusal, or `closed`. */
  async register(signed, from) {
    const reply = await this.ask('register', signed, from);
    return reply?.type === 'observed' ? 'admitted' : (reply?.detail ?? 'closed');
  }

  discover(namespace, from) {
    return this.ask('discover', { namespace, cursor: 0, limit: 0 }, from);
  }

  /** Every record of a world, page by page, in hex. */
  async listAll(namespace) {
    const all = [];
    let cursor = 0;
    do {
      const page = await this.ask('discover', { namespace, cursor, limit: 0 });
      all.push(...page.records.map(({ record }) => record.toString('hex')));
      cursor = page.nextCursor;
    } while (cursor !== 0);
    return all;
  }

  /** The connection, with the answer in `grant`. */
  async reserve(namespace, peer, from) {
    const wire = await this.open(from);
    wire.grant = await wire.send('reserve', { namespace, peer }).next();
    return wire;
  }

  async dial(namespace, target, from, source = newId()) {
    return (await this.open(from)).send('connect', { namespace, source, target }, REQUEST);
  }

  /** Both ends of a new circuit. `via` is the daemon that takes the call. */
  async circuit({ from, via = this } = {}) {
    const namespace = newNamespace();
    const id = newId();
    const host = await this.reserve(namespace, id, from);
    const caller = await via.dial(namespace, id, from);
    if ((await host.next())?.type !== 'incoming') throw new Error('the call did not arrive');
    return { host, caller };
  }
}

/** A loopback server that gives each connection to `serve`. Resolves to its route. */
export async function fakeService(t, serve, port = 0) {
  const wires = [];
  const server = createServer({ allowHalfOpen: true }, (socket) => {
    wires.push(new Wire(socket));
    serve(wires.at(-1));
  });
  await once(server.listen(port, '127.0.0.1'), 'listening');
  t.teardown(() => {
    server.close();
    for (const wire of wires) wire.close();
  });
  return `127.0.0.1:${server.address().port}`;
}

const handedOut = new Set();

/** From below the ephemeral range, so that no outgoing connection takes it meanwhile. */
export async function freePort() {
  for (;;) {
    const port = 10_000 + Math.floor(Math.random() * 15_000);
    if (handedOut.has(port)) continue;
    handedOut.add(port);
    const server = createServer().listen(port, '127.0.0.1');
    const isFree = await once(server, 'listening').catch(() => false);
    if (isFree) return new Promise((resolve) => server.close(() => resolve(port)));
  }
}
