import { EventEmitter } from 'node:events';
import type { Socket } from 'node:net';
import type { Stream } from '../client/index.js';
import { reset } from '../net/transport/tcp.js';
import type { Clock } from '../util/clock.js';
import { ignore } from '../util/errors.js';
import {
  CONNECTION_COST_BYTES,
  Connection,
  FIRST_WINDOW_BYTES,
  type ConnectionOwner,
} from './connection.js';
import { TYPE, TunnelFrameParser, encodeHeader } from './frames.js';
import { PROMPT_BYTES } from './local-socket.js';
import { Scheduler } from './scheduler.js';

export const MAX_CONNECTIONS = 1024;
/** The connections' windows share this much. */
const ALL_WINDOWS_BYTES = 16 * 1024 * 1024;
const MAX_WINDOW_BYTES = 4 * 1024 * 1024;

interface MultiplexerEvents {
  port: [port: number];
  /** `heldBytes` may have grown by about this much. */
  held: [bytes: number];
}

/** Only the host has it. It returns undefined if no connection may be made just now. */
export type DialService = () => Promise<Socket> | undefined;

/** Carries many TCP connections over one stream. Only the guest opens them. */
export class Multiplexer extends EventEmitter<MultiplexerEvents> implements ConnectionOwner {
  readonly #stream: Stream;
  readonly #scheduler: Scheduler;
  readonly #dialService: DialService | undefined;
  readonly #connections = new Map<number, Connection>();
  /** A dial goes on after its connection has been reset. */
  readonly #dialling = new Set<Connection>();
  #abandonedDials = 0;
  #lastId = 0;

  constructor(clock: Clock, stream: Stream, dialService?: DialService) {
    super();
    this.#stream = stream;
    this.#scheduler = new Scheduler(clock, stream);
    this.#dialService = dialService;
    const parser = new TunnelFrameParser({
      data: (id, piece) => {
        const connection = this.#connections.get(id);
        if (connection?.receive(piece) === false) connection.reset(true);
      },
      control: (type, id, value) => this.#control(type, id, value),
    });
    stream.on('data', (chunk: Buffer) => {
      parser.push(chunk);
      this.emit('held', 2 * chunk.length);
    });
    stream.on('error', ignore).on('end', () => stream.destroy());
    stream.on('close', () => this.resetAll());
  }

  get connections(): Connection[] {
    return [...this.#connections.values()];
  }

  /** How many local sockets it has open, or is opening. */
  get sockets(): number {
    return this.#connections.size + this.#abandonedDials;
  }

  get heldBytes(): number {
    const ownBytes = this.#scheduler.heldBytes + CONNECTION_COST_BYTES * this.#abandonedDials;
    return this.connections.reduce((sum, { heldBytes }) => sum + heldBytes, ownBytes);
  }

  get maxWindowBytes(): number {
    const shareBytes = Math.floor(ALL_WINDOWS_BYTES / this.#connections.size);
    return Math.max(FIRST_WINDOW_BYTES, Math.min(shareBytes, MAX_WINDOW_BYTES));
  }

  get readAheadBytes(): number {
    return this.#scheduler.frameBytes;
  }

  /** Carries a local connection to the host's service. */
  open(socket: Socket): void {
    if (this.#stream.destroyed || this.#connections.size >= MAX_CONNECTIONS) {
      reset(socket);
      return;
    }
    do this.#lastId = (this.#lastId + 1) >>> 0;
    while (this.#connections.has(this.#lastId));
    const connection = this.#add(this.#lastId, true);
    this.#scheduler.add(connection, false);
    connection.socket.attach(socket);
  }

  resetAll(): void {
    for (const connection of this.#connections.values()) connection.reset(false);
  }

  sendFirst(...frames: Buffer[]): void {
    if (frames.length > 0) this.#scheduler.sendFirst(frames);
  }

  wantsTurn(connection: Connection, readBytes: number): void {
    this.#scheduler.add(connection, readBytes > 0 && readBytes < PROMPT_BYTES);
    this.emit('held', 2 * readBytes);
  }

  closed(connection: Connection): void {
    this.#scheduler.delete(connection);
    if (this.#connections.get(connection.id) !== connection) return;
    this.#connections.delete(connection.id);
    if (this.#dialling.delete(connection)) this.#abandonedDials++;
  }

  #add(id: number, isOpenDue: boolean): Connection {
    const connection = new Connection(id, this, isOpenDue);
    this.#connections.set(id, connection);
    return connection;
  }

  #control(type: number, id: number, value: number): void {
    const connection = this.#connections.get(id);
    if (type === TYPE.credit) connection?.addCredit(value);
    else if (type === TYPE.end) connection?.receiveEnd();
    else if (type === TYPE.reset) connection?.reset(false);
    else if (type === TYPE.port && value <= 0xffff) this.emit('port', value);
    else if (type === TYPE.open && !connection && !this.#stream.destroyed) this.#accept(id);
  }

  #accept(id: number): void {
    const dial = this.sockets < MAX_CONNECTIONS ? this.#dialService?.() : undefined;
    if (!dial) {
      this.sendFirst(encodeHeader(TYPE.reset, id));
      this.emit('held', 1024);
      return;
    }
    const connection = this.#add(id, false);
    this.#dialling.add(connection);
    dial
      .finally(() => {
        if (!this.#dialling.delete(connection)) this.#abandonedDials--;
      })
      .then(
        (socket) => connection.socket.attach(socket),
        () => connection.reset(true),
      );
    this.emit('held', CONNECTION_COST_BYTES);
  }
}
