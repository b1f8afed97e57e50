import type { Clock } from '../util/clock.js';
import { ByteQueue } from '../util/byte-queue.js';
import { HEADER_BYTES, TYPE, encodeHeader } from './frames.js';
import type { Port } from './services.js';
import { SOCKET_COST_BYTES, Substream, type SubstreamOwner } from './substream.js';

const MAX_DATAGRAM_BYTES = 65_507;
/** A datagram that has waited this long is of no more use to a game, and would only delay the next. */
const MAX_WAIT_MS = 250;
const LAPSE_MS = 120_000;
const MAX_QUEUED_BYTES = 4 * 1024 * 1024;
/** What the heap spends on each datagram that waits, however small. */
const DATAGRAM_COST_BYTES = 256;

/** The local end of a flow. */
export interface DatagramSocket {
  send(datagram: Buffer): void;
  close(): void;
}

/** Datagrams that wait, oldest first. Those that have waited too long, or do not fit, are dropped. */
class DatagramQueue {
  heldBytes = 0;
  readonly #waiting: { readonly datagram: Buffer; readonly atMs: number }[] = [];

  get first(): Buffer | undefined {
    return this.#waiting[0]?.datagram;
  }

  push(datagram: Buffer, atMs: number): void {
    this.#waiting.push({ datagram, atMs });
    this.heldBytes += datagram.length + DATAGRAM_COST_BYTES;
    this.prune(atMs);
  }

  shift(): Buffer | undefined {
    const datagram = this.#waiting.shift()?.datagram;
    if (datagram) this.heldBytes -= datagram.length + DATAGRAM_COST_BYTES;
    return datagram;
  }

  prune(nowMs: number): void {
    const isStale = (): boolean => (this.#waiting[0]?.atMs ?? nowMs) <= nowMs - MAX_WAIT_MS;
    while (this.heldBytes > MAX_QUEUED_BYTES || isStale()) this.shift();
  }
}

/** The datagrams between one local sender and one UDP service. A large one is sent in pieces, and arrives whole. */
export class DatagramFlow extends Substream {
  /** When a datagram last passed, either way. */
  activeMs: number;
  readonly #owner: SubstreamOwner;
  readonly #clock: Clock;
  readonly #input = new DatagramQueue();
  /** What arrives before the socket has opened. */
  readonly #early = new DatagramQueue();
  readonly #arriving = new ByteQueue();
  #socket: DatagramSocket | undefined;
  /** The rest of the datagram that is being sent, and the size of the one that is arriving. */
  #unsent: Buffer = Buffer.alloc(0);
  #arrivingBytes = 0;
  #isOpenDue: boolean;
  #isReset = false;

  constructor(id: number, port: Port, owner: SubstreamOwner, clock: Clock, isOpenDue: boolean) {
    super(id, port);
    this.#owner = owner;
    this.#clock = clock;
    this.#isOpenDue = isOpenDue;
    this.activeMs = clock.monotonicMs();
  }

  get heldBytes(): number {
    const queuedBytes = this.#input.heldBytes + this.#early.heldBytes + this.#unsent.length;
    return SOCKET_COST_BYTES + queuedBytes + this.#arriving.heldBytes;
  }

  /** Only the next datagram counts, so that a small one may pass a full window. */
  get dueBytes(): number {
    const next = this.#unsent.length > 0 ? this.#unsent : this.#input.first;
    return next ? 3 * HEADER_BYTES + next.length : 0;
  }

  get isAttached(): boolean {
    return this.#socket !== undefined;
  }

  attach(socket: DatagramSocket): void {
    this.#socket = socket;
    if (this.#isReset) socket.close();
    else for (let each = this.#early.shift(); each; each = this.#early.shift()) socket.send(each);
  }

  /** Takes a datagram from the local socket. */
  read(datagram: Buffer): void {
    if (this.#isReset || datagram.length > MAX_DATAGRAM_BYTES) return;
    this.#input.push(datagram, (this.activeMs = this.#clock.monotonicMs()));
    this.#owner.wantsTurn(this, datagram.length + DATAGRAM_COST_BYTES);
  }

  /** Call it about once a second. */
  tick(nowMs: number): void {
    this.#input.prune(nowMs);
    if (nowMs - this.activeMs >= LAPSE_MS) this.reset(true);
  }

  control(type: number, value: number): boolean {
    if (type !== TYPE.datagram) return true;
    if (this.#arrivingBytes > 0 || value > MAX_DATAGRAM_BYTES) return false;
    this.#arrivingBytes = value;
    if (value === 0) this.#deliver(Buffer.alloc(0));
    return true;
  }

  receive(piece: Buffer): boolean {
    const missingBytes = this.#arrivingBytes - this.#arriving.length - piece.length;
    if (missingBytes > 0) this.#arriving.push(piece);
    else if (missingBytes < 0) return false;
    else if (this.#arriving.length === 0) this.#deliver(piece);
    else this.#deliver(Buffer.concat([...this.#arriving.takeAll(), piece]));
    return true;
  }

  reset(tellsOtherEnd: boolean, cause?: number): void {
    if (this.#isReset) return;
    this.#isReset = true;
    // A closing socket keeps its flow alive, and one event loop iteration can reset thousands.
    for (const queue of [this.#input, this.#early]) while (queue.shift());
    this.#arriving.takeAll();
    this.#unsent = Buffer.alloc(0);
    this.#socket?.close();
    this.#owner.closed(this);
    if (tellsOtherEnd && !this.#isOpenDue)
      this.#owner.sendFirst(encodeHeader(TYPE.reset, this.id, cause));
  }

  protected fill(add: (part: Buffer) => void, leftBytes: () => number): void {
    this.#input.prune(this.#clock.monotonicMs());
    while (this.dueBytes > 0 && leftBytes() >= Math.min(this.dueBytes, 4 * HEADER_BYTES)) {
      if (this.#isOpenDue) add(encodeHeader(TYPE.open, this.id, this.port));
      this.#isOpenDue = false;
      if (this.#unsent.length === 0) {
        this.#unsent = this.#input.shift() ?? this.#unsent;
        add(encodeHeader(TYPE.datagram, this.id, this.#unsent.length));
      }
      const piece = this.#unsent.subarray(0, leftBytes() - HEADER_BYTES);
      this.#unsent = this.#unsent.subarray(piece.length);
      if (piece.length === 0) continue;
      add(encodeHeader(TYPE.data, this.id, piece.length));
      add(piece);
    }
  }

  #deliver(datagram: Buffer): void {
    this.#arrivingBytes = 0;
    this.activeMs = this.#clock.monotonicMs();
    if (this.#socket) this.#socket.send(datagram);
    // A copy, because a piece keeps the whole of its read alive.
    else this.#early.push(Buffer.from(datagram), this.activeMs);
  }
}
