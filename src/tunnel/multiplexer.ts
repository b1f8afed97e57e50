import { EventEmitter } from 'node:events';
import type { Stream } from '../client/index.js';
import { reset, type Resettable } from '../net/transport/tcp.js';
import { every, type Clock, type Timer } from '../util/clock.js';
import { ignore } from '../util/errors.js';
import { Connection, FIRST_WINDOW_BYTES } from './connection.js';
import { DatagramFlow, type DatagramSocket } from './datagram-flow.js';
import { RESET, TYPE, TunnelFrameParser, encodeHeader } from './frames.js';
import { PROMPT_BYTES } from './local-socket.js';
import { Scheduler } from './scheduler.js';
import { isUdp, type Port } from './services.js';
import { SOCKET_COST_BYTES, type Substream, type SubstreamOwner } from './substream.js';

/** For TCP connections, and for UDP senders apart from those. */
export const MAX_CONNECTIONS = 1024;
/** The connections' windows share this much. */
const ALL_WINDOWS_BYTES = 16 * 1024 * 1024;
const MAX_WINDOW_BYTES = 4 * 1024 * 1024;

interface MultiplexerEvents {
  /** A frame that belongs to no substream. */
  frame: [type: number, id: number, value: number];
  /** The host has reset a substream for one of the causes in `RESET`. */
  refused: [port: Port, cause: number];
  /** `heldBytes` may have grown by about this much. */
  held: [bytes: number];
}

/** How a host reaches its services. */
export interface Services {
  /** Returns the port that an `open` frame's value asks for, if it is shared and there is room for one more socket. */
  admit(value: number): Port | undefined;
  dial(port: Port): Promise<Resettable>;
  dialUdp(port: Port, read: (datagram: Buffer) => void): Promise<DatagramSocket>;
}

/** Carries many TCP connections and UDP flows over one stream. Only the guest opens them. */
export class Multiplexer extends EventEmitter<MultiplexerEvents> implements SubstreamOwner {
  readonly #clock: Clock;
  readonly #stream: Stream;
  readonly #scheduler: Scheduler;
  readonly #services: Services | undefined;
  readonly #substreams = new Map<number, Substream>();
  readonly #flows = new Set<DatagramFlow>();
  /** A dial goes on after its substream has been reset. */
  readonly #dialling = new Set<Substream>();
  #flowTicks: Timer | undefined;
  #abandonedDials = 0;
  #lastId = 0;

  constructor(clock: Clock, stream: Stream, services?: Services) {
    super();
    this.#clock = clock;
    this.#stream = stream;
    this.#scheduler = new Scheduler(clock, stream);
    this.#services = services;
    const parser = new TunnelFrameParser({
      data: (id, piece) => {
        const substream = this.#substreams.get(id);
        if (substream?.receive(piece) === false) substream.reset(true);
      },
      control: (type, id, value) => this.#control(type, id, value),
    });
    stream.on('data', (chunk: Buffer) => {
      parser.push(chunk);
      this.emit('held', 2 * chunk.length);
    });
    stream.on('error', ignore).on('end', () => this.#ended());
    stream.on('close', () => this.resetAll());
  }

  get substreams(): Substream[] {
    return [...this.#substreams.values()];
  }

  /** How many local sockets it has open, or is opening. */
  get sockets(): number {
    return this.#substreams.size + this.#abandonedDials;
  }

  get heldBytes(): number {
    const ownBytes = this.#scheduler.heldBytes + SOCKET_COST_BYTES * this.#abandonedDials;
    return this.substreams.reduce((sum, { heldBytes }) => sum + heldBytes, ownBytes);
  }

  get maxWindowBytes(): number {
    const shareBytes = Math.floor(ALL_WINDOWS_BYTES / (this.#substreams.size - this.#flows.size));
    return Math.max(FIRST_WINDOW_BYTES, Math.min(shareBytes, MAX_WINDOW_BYTES));
  }

  get readAheadBytes(): number {
    return this.#scheduler.frameBytes;
  }

  get #hasRoomForConnection(): boolean {
    return this.sockets - this.#flows.size < MAX_CONNECTIONS;
  }

  /** Carries a local connection to one of the host's TCP services. */
  open(socket: Resettable, port: Port): void {
    if (this.#stream.destroyed || !this.#hasRoomForConnection) {
      reset(socket);
      return;
    }
    const connection = this.#add(new Connection(this.#nextId(), port, this, true));
    this.#scheduler.add(connection, false);
    connection.socket.attach(socket);
  }

  /** Carries a local sender's datagrams to one of the host's UDP services. The stream must be open. */
  openFlow(socket: DatagramSocket, port: Port): DatagramFlow {
    if (this.#flows.size >= MAX_CONNECTIONS) this.#resetQuietestFlow();
    const flow = this.#add(new DatagramFlow(this.#nextId(), port, this, this.#clock, true));
    flow.attach(socket);
    return flow;
  }

  resetAll(): void {
    for (const substream of this.#substreams.values()) substream.reset(false);
  }

  sendFirst(...frames: Buffer[]): void {
    if (frames.length > 0) this.#scheduler.sendFirst(frames);
  }

  wantsTurn(substream: Substream, readBytes: number): void {
    // Datagrams come in bursts, which are cheaper to send together.
    const isPrompt = readBytes > 0 && readBytes < PROMPT_BYTES && !isUdp(substream.port);
    this.#scheduler.add(substream, isPrompt);
    this.emit('held', 2 * readBytes);
  }

  closed(substream: Substream): void {
    this.#scheduler.delete(substream);
    if (this.#substreams.get(substream.id) !== substream) return;
    this.#substreams.delete(substream.id);
    if (this.#dialling.delete(substream)) this.#abandonedDials++;
    if (
      substream instanceof DatagramFlow &&
      this.#flows.delete(substream) &&
      this.#flows.size === 0
    )
      this.#flowTicks?.cancel();
    if (this.#stream.readableEnded && this.#substreams.size === 0) this.#stream.end();
  }

  /** The other end is leaving. A connection that it has finished still delivers its last bytes, and this end's own end confirms that. */
  #ended(): void {
    for (const each of this.#substreams.values())
      if (!(each instanceof Connection && each.isComplete)) each.reset(false);
    if (this.#substreams.size === 0) this.#stream.end();
  }

  #nextId(): number {
    do this.#lastId = (this.#lastId + 1) >>> 0;
    while (this.#substreams.has(this.#lastId));
    return this.#lastId;
  }

  #add<T extends Substream>(substream: T): T {
    this.#substreams.set(substream.id, substream);
    if (substream instanceof DatagramFlow && this.#flows.add(substream).size === 1) {
      this.#flowTicks = every(this.#clock, 1000, () => {
        for (const flow of this.#flows) flow.tick(this.#clock.monotonicMs());
      });
    }
    return substream;
  }

  /** A client that asks from a new port each time, as DNS does, leaves many flows that will never be used again. */
  #resetQuietestFlow(): void {
    let quietest: DatagramFlow | undefined;
    for (const flow of this.#flows)
      if (flow.isAttached && flow.activeMs < (quietest?.activeMs ?? Infinity)) quietest = flow;
    quietest?.reset(true);
  }

  #control(type: number, id: number, value: number): void {
    const substream = this.#substreams.get(id);
    if (type === TYPE.open) {
      if (!substream && !this.#stream.destroyed) this.#accept(id, value);
    } else if (type === TYPE.reset) {
      if (substream && value !== RESET.plain) this.emit('refused', substream.port, value);
      substream?.reset(false);
    } else if (type === TYPE.credit || type === TYPE.end || type === TYPE.datagram) {
      if (substream?.control(type, value) === false) substream.reset(true);
    } else {
      this.emit('frame', type, id, value);
    }
  }

  #admit(value: number): Port | undefined {
    const flows = this.#flows.size + this.#abandonedDials;
    const hasRoom = isUdp(value as Port) ? flows < MAX_CONNECTIONS : this.#hasRoomForConnection;
    return hasRoom ? this.#services?.admit(value) : undefined;
  }

  #accept(id: number, value: number): void {
    let port = this.#admit(value);
    if (!port && this.#flows.size > 0 && this.#services) {
      this.#resetQuietestFlow();
      port = this.#admit(value);
    }
    if (!port || !this.#services) {
      this.sendFirst(encodeHeader(TYPE.reset, id, RESET.refused));
    } else if (isUdp(port)) {
      const flow = this.#add(new DatagramFlow(id, port, this, this.#clock, false));
      const dial = this.#services.dialUdp(port, (datagram) => flow.read(datagram));
      this.#await(flow, dial, (socket) => flow.attach(socket));
    } else {
      const connection = this.#add(new Connection(id, port, this, false));
      this.#await(connection, this.#services.dial(port), (socket) =>
        connection.socket.attach(socket),
      );
    }
    this.emit('held', port ? SOCKET_COST_BYTES : 1024);
  }

  #await<T>(substream: Substream, dial: Promise<T>, attach: (socket: T) => void): void {
    this.#dialling.add(substream);
    dial
      .finally(() => {
        if (!this.#dialling.delete(substream)) this.#abandonedDials--;
      })
      .then(attach, () => substream.reset(true, RESET.serviceDown));
  }
}
