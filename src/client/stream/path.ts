import type { Duplex } from 'node:stream';
import type { Conn } from '../../net/transport/conn.js';
import type { Clock } from '../../util/clock.js';
import { WireError, tryDecode } from '../../wire/rules.js';
import { FRAME, FrameParser, encodeFrame } from './frames.js';

const PING_SECONDS = 4;
const MAX_UNANSWERED_PINGS = 100;
export const DEAD_SECONDS = 12;
/** A path that has been replaced is dropped once it has delivered nothing for this long. */
const RETIREMENT_SECONDS = 5;
const CLOSE_MS = 2000;
const BACKLOG_BYTES = 256 * 1024;
/** Bounds the pongs and acks that pile up for a peer that sends but never reads. */
const MAX_UNFLUSHED_FRAMES = 10_000;
/** Roughly what TLS needs for a connection, and Node for a write that waits. */
const COST_BYTES = { path: 128 * 1024, frame: 512 };

export interface PathInfo {
  readonly direct: boolean;
  /** The relay's `host:port`, or the other end's if the path is direct. */
  readonly route: string;
  /** For a circuit: the IP addresses of the two ends of the connection to the relay. */
  readonly relayIp?: string;
  readonly localIp?: string;
  /** The circuit's ceilings, if this end is to open the next one in time. */
  readonly maxBytes?: number;
  readonly maxDurationMs?: number;
}

export const circuitInfo = (route: string, { local, remote }: Conn): PathInfo => ({
  direct: false,
  route,
  relayIp: remote.host,
  localIp: local.host,
});

export interface PathOwner {
  data(offset: number, piece: Buffer): void;
  control(path: Path, type: number, body: Buffer): void;
  /** The path can take more, or has begun to expire. */
  changed(): void;
  /** Frames are piling up. */
  backlogged(): void;
  lost(path: Path): void;
}

/** A path's connection. `bytesOnWire` counts what has arrived under TLS, where a record may be incomplete. */
export interface PathSocket {
  readonly socket: Duplex;
  readonly bytesOnWire?: () => number;
}

/** One connection that carries a stream's frames. It keeps itself alive, and notices when it is dead. */
export class Path {
  readonly info: PathInfo;
  roundTripMs: number | undefined;
  /** Both directions together, as a relay counts them. */
  bytes = 0;
  /** A ceiling or a drain will end this path soon. */
  isExpiring = false;
  /** The stream offset up to which this end has sent data on it. */
  sentUpTo = 0;
  readonly #socket: Duplex;
  readonly #clock: Clock;
  readonly #owner: PathOwner;
  readonly #openedMs: number;
  readonly #bytesOnWire: () => number;
  readonly #pings: { readonly sentMs: number; readonly answered: (() => void) | undefined }[] = [];
  #wireBytesAtTick = 0;
  /** Times are counted in ticks, so that time for which the process was stopped does not count. */
  #seconds = 0;
  #silentSeconds = 0;
  #spareSeconds = 0;
  #unflushedFrames = 0;
  #hasRetired = false;
  #hasOtherRetired = false;
  #isClosed = false;

  constructor({ socket, bytesOnWire }: PathSocket, info: PathInfo, clock: Clock, owner: PathOwner) {
    this.info = info;
    this.#socket = socket;
    this.#bytesOnWire = bytesOnWire ?? (() => 0);
    this.#clock = clock;
    this.#owner = owner;
    this.#openedMs = clock.monotonicMs();
  }

  get isBackedUp(): boolean {
    return (
      this.#socket.writableLength > BACKLOG_BYTES ||
      this.#unflushedFrames > MAX_UNFLUSHED_FRAMES / 10
    );
  }

  get heldBytes(): number {
    return COST_BYTES.path + this.#socket.writableLength + COST_BYTES.frame * this.#unflushedFrames;
  }

  /** True once the other end has missed a ping. */
  get isSilent(): boolean {
    return this.#silentSeconds > PING_SECONDS;
  }

  start(): void {
    const parser = new FrameParser({
      data: (offset, piece) => {
        this.#spareSeconds = 0;
        this.#owner.data(offset, piece);
      },
      control: (type, body) => this.#control(type, body),
    });
    this.#socket.on('data', (chunk: Buffer) => {
      if (this.#isClosed) return;
      this.#silentSeconds = 0;
      this.#count(chunk.length);
      if (tryDecode(() => parser.push(chunk)) instanceof WireError) this.drop();
    });
    for (const event of ['end', 'error', 'close']) this.#socket.on(event, this.drop);
    this.#socket.resume();
    this.ping();
    if (this.#socket.destroyed || this.#socket.readableEnded) queueMicrotask(this.drop);
  }

  send(frame: Buffer): void {
    if (this.#isClosed) return;
    if (++this.#unflushedFrames > MAX_UNFLUSHED_FRAMES) this.#socket.destroy();
    else this.#socket.write(frame, this.#written);
    this.#count(frame.length);
    if (this.#unflushedFrames % 100 === 0) this.#owner.backlogged();
  }

  ping(answered?: () => void): void {
    this.#pings.push({ sentMs: this.#clock.monotonicMs(), answered });
    if (this.#pings.length > MAX_UNANSWERED_PINGS) this.#socket.destroy();
    else this.send(encodeFrame(FRAME.ping));
  }

  /** Call it once a second. `isSpare` means that it has been replaced, and that no data was acknowledged in that second. */
  tick(isSpare: boolean): void {
    const { maxDurationMs = 0 } = this.info;
    const wireBytes = this.#bytesOnWire();
    if (wireBytes > this.#wireBytesAtTick) this.#silentSeconds = 0;
    this.#wireBytesAtTick = wireBytes;
    this.#spareSeconds = isSpare ? this.#spareSeconds + 1 : 0;
    if (++this.#silentSeconds >= DEAD_SECONDS || this.#spareSeconds > RETIREMENT_SECONDS)
      this.drop();
    else if (++this.#seconds % PING_SECONDS === 0) this.ping();
    const ageMs = this.#clock.monotonicMs() - this.#openedMs;
    if (maxDurationMs > 0 && ageMs + 1000 >= 0.8 * maxDurationMs) this.isExpiring = true;
  }

  /** Says that all which this end sent here has arrived. The path closes once both ends have said so. */
  retire(): void {
    if (!this.#hasRetired) this.send(encodeFrame(FRAME.retire));
    this.#hasRetired = true;
    if (!this.#hasOtherRetired || this.#isClosed) return;
    this.close();
    this.#owner.lost(this);
  }

  /** Flushes what has been sent, and closes. */
  close(): void {
    if (this.#isClosed) return;
    this.#isClosed = true;
    const timer = this.#clock.after(CLOSE_MS, () => this.#socket.destroy());
    this.#socket.once('close', () => timer.cancel()).end();
  }

  #control(type: number, body: Buffer): void {
    if (type === FRAME.ping) {
      this.send(encodeFrame(FRAME.pong));
    } else if (type === FRAME.pong) {
      const ping = this.#pings.shift();
      if (ping) this.roundTripMs = this.#clock.monotonicMs() - ping.sentMs;
      ping?.answered?.();
    } else {
      this.#hasOtherRetired ||= type === FRAME.retire;
      this.#owner.control(this, type, body);
    }
  }

  /** The next circuit is opened half-way to the ceiling, since a fast stream uses the rest in moments. */
  #count(bytes: number): void {
    const { maxBytes = 0 } = this.info;
    this.bytes += bytes;
    if (this.isExpiring || maxBytes === 0 || this.bytes < maxBytes / 2) return;
    this.isExpiring = true;
    queueMicrotask(() => this.#owner.changed());
  }

  readonly #written = (): void => {
    this.#unflushedFrames--;
    this.#owner.changed();
  };

  readonly drop = (): void => {
    if (this.#isClosed) return;
    this.#isClosed = true;
    this.#socket.destroy();
    this.#owner.lost(this);
  };
}
