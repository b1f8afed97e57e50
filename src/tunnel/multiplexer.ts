import { EventEmitter } from 'node:events';
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { reset } from '../net/transport/tcp.js';
import { ignore } from '../util/errors.js';
import { Connection, FIRST_WINDOW_BYTES, type ConnectionOwner } from './connection.js';
import { TYPE, TunnelFrameParser, encodeHeader } from './frames.js';

export const MAX_CONNECTIONS = 1024;
/** The connections' windows share this much. */
const ALL_WINDOWS_BYTES = 16 * 1024 * 1024;
const MAX_WINDOW_BYTES = 4 * 1024 * 1024;
/** Bounds the frames that pile up for a peer that sends but never reads. */
const MAX_BACKLOG_WRITES = 20_000;

/** Carries many TCP connections over one stream. Only the guest opens them. */
export class Multiplexer extends EventEmitter<{ port: [port: number] }> implements ConnectionOwner {
  readonly #stream: Duplex;
  readonly #dialService: (() => Promise<Socket>) | undefined;
  readonly #connections = new Map<number, Connection>();
  readonly #awaitingDrain = new Set<Connection>();
  #lastId = 0;
  #backlogWrites = 0;
  /** A dial goes on after its connection has been reset, so these are counted apart. */
  #dials = 0;

  /** Only the host has `dialService`. */
  constructor(stream: Duplex, dialService?: () => Promise<Socket>) {
    super();
    this.#stream = stream;
    this.#dialService = dialService;
    const parser = new TunnelFrameParser({
      data: (id, piece) => {
        const connection = this.#connections.get(id);
        if (connection?.receive(piece) === false) connection.reset(true);
      },
      control: (type, id, value) => this.#control(type, id, value),
    });
    stream.on('data', (chunk: Buffer) => parser.push(chunk));
    stream.on('drain', () => {
      this.#backlogWrites = 0;
      for (const connection of this.#awaitingDrain) connection.resume();
      this.#awaitingDrain.clear();
    });
    stream.on('error', ignore).on('end', () => stream.destroy());
    stream.on('close', () => {
      for (const connection of this.#connections.values()) connection.reset(false);
    });
  }

  get connections(): number {
    return this.#connections.size;
  }

  get maxWindowBytes(): number {
    const shareBytes = Math.floor(ALL_WINDOWS_BYTES / this.#connections.size);
    return Math.max(FIRST_WINDOW_BYTES, Math.min(shareBytes, MAX_WINDOW_BYTES));
  }

  /** Carries a local connection to the host's service. */
  open(socket: Socket): void {
    if (this.#stream.destroyed || this.#connections.size >= MAX_CONNECTIONS) {
      reset(socket);
      return;
    }
    do this.#lastId = (this.#lastId + 1) >>> 0;
    while (this.#connections.has(this.#lastId));
    this.send(TYPE.open, this.#lastId);
    this.#add(this.#lastId).attach(socket);
  }

  send(type: number, id: number, value?: number): void {
    this.#write(encodeHeader(type, id, value));
  }

  sendData(connection: Connection, chunk: Buffer): boolean {
    this.send(TYPE.data, connection.id, chunk.length);
    const hasRoom = this.#write(chunk);
    if (!hasRoom) this.#awaitingDrain.add(connection);
    return hasRoom;
  }

  closed(connection: Connection): void {
    if (this.#connections.get(connection.id) === connection)
      this.#connections.delete(connection.id);
    this.#awaitingDrain.delete(connection);
  }

  /** What is written in one event loop iteration leaves together. */
  #write(bytes: Buffer): boolean {
    const stream = this.#stream;
    this.#backlogWrites = stream.writableNeedDrain ? this.#backlogWrites + 1 : 0;
    if (this.#backlogWrites > MAX_BACKLOG_WRITES) stream.destroy();
    if (!stream.writable) return false;
    if (stream.writableCorked === 0) {
      stream.cork();
      setImmediate(() => stream.uncork());
    }
    return stream.write(bytes);
  }

  #add(id: number): Connection {
    const connection = new Connection(id, this);
    this.#connections.set(id, connection);
    return connection;
  }

  #control(type: number, id: number, value: number): void {
    const connection = this.#connections.get(id);
    if (type === TYPE.credit) connection?.addCredit(value);
    else if (type === TYPE.end) connection?.receiveEnd();
    else if (type === TYPE.reset) connection?.reset(false);
    else if (type === TYPE.port && value <= 0xffff) this.emit('port', value);
    else if (type === TYPE.open && !connection) this.#accept(id);
  }

  #accept(id: number): void {
    if (!this.#dialService || Math.max(this.#connections.size, this.#dials) >= MAX_CONNECTIONS) {
      this.send(TYPE.reset, id);
      return;
    }
    const connection = this.#add(id);
    this.#dials++;
    this.#dialService()
      .finally(() => this.#dials--)
      .then(
        (socket) => connection.attach(socket),
        () => connection.reset(true),
      );
  }
}
