import { randomUUID } from 'node:crypto';
import type { Duplex } from 'node:stream';
import { setImmediate } from 'node:timers/promises';
import type { WebSocket } from 'ws';
import type { ByteCeiling, Holding } from '../../net/byte-ceiling.js';
import type { Turns } from '../../util/turns.js';
import type { ShareKey } from '../../net/shares.js';
import type { Clock } from '../../util/clock.js';
import { ignore } from '../../util/errors.js';
import type { Activity } from '../activity.js';
import type { MessageError } from '../protocol/errors.js';
import { formatTime } from '../protocol/fields.js';
import { SCHEMA_VERSION, type Envelope, type Outgoing } from '../protocol/messages.js';
import { randomHex } from '../protocol/secrets.js';
import { MIB } from '../settings.js';
import type { Login } from '../store/accounts.js';
import type { Identity } from '../store/peers.js';
import { Pace } from './pace.js';

export const CHALLENGE_MS = 30_000;
const PING_MS = 54_000;
/** Idle timeouts. The longer applies while the relay has paused reading, as a busy node may not read for minutes. */
const [DEAD_MS, STALLED_MS] = [60_000, 600_000];
/** How long a peer has to answer a close frame. */
const CLOSING_MS = 5000;
const MAX_UNPROVEN_BYTES = 64 * 1024;
/** A peer's frame has a header of 6 to 14 bytes. */
const [MIN_HEADER_BYTES, MAX_HEADER_BYTES] = [6, 14];
/** Reading pauses while this much waits to be handled. */
const MAX_QUEUED_BYTES = MIB;
/** Frames from a node of at least this size are exempt from the frame rate limit, so downloads are not slowed. */
const SMALL_FRAME_BYTES = 1024;
/** A peer with more than this queued for it is disconnected. */
const MAX_UNSENT_BYTES = 16 * MIB;

/** The handling of one message. */
export interface Task {
  /** It must not throw. */
  run(): void | Promise<void>;
  /** The memory that the message holds until `run` has finished. */
  readonly bytes: number;
}

export interface SocketContext {
  readonly clock: Clock;
  readonly activity: Activity;
  readonly ceiling: ByteCeiling;
  readonly turns: Turns;
  /** Returns the task to run in its turn, or nothing if the message has been dealt with. */
  onText(socket: PeerSocket, frame: Buffer, isOverRate: boolean): Task | undefined;
  onBinary(socket: PeerSocket, frame: Buffer): void;
  /** Called once the socket has closed, and its last task has ended. */
  onGone(socket: PeerSocket): void;
}

/** Handles one WebSocket's messages in order, and enforces its rate, memory and idle limits. */
export class PeerSocket implements Holding {
  /** Undefined until the socket is authenticated. */
  peer: Identity | undefined;
  login: Login | undefined;
  bytes = 0;
  /** How many text messages have arrived. */
  received = 0;
  /** What `received` was when the last catch-up ended. */
  receivedAtCatchUp = 0;
  readonly share: ShareKey;
  readonly nonce = randomHex();
  readonly openedMs: number;
  readonly #ws: WebSocket;
  readonly #context: SocketContext;
  readonly #pace: Pace;
  readonly #queue: Task[] = [];
  #queuedBytes = 0;
  /** What has arrived of a message that is not whole yet. */
  #partialBytes = 0;
  #isWorking = false;
  #isDropped = false;
  #hasClosed = false;
  #sent: Promise<void> | undefined;
  #aliveMs: number;
  #pingedMs: number;
  /** When the relay closed it. Nothing more is handled after that. */
  #closedMs: number | undefined;

  constructor(ws: WebSocket, stream: Duplex, share: ShareKey, context: SocketContext) {
    this.#ws = ws;
    this.#context = context;
    this.share = share;
    this.#pace = new Pace(context.clock, () => this.#throttle());
    this.openedMs = this.#aliveMs = this.#pingedMs = context.clock.monotonicMs();
    // ws parses a chunk between these two listeners.
    stream.prependListener('data', ({ length }: Buffer) => (this.#partialBytes += length));
    stream.on('data', () => this.#afterRead());
    ws.on('pong', (data) => this.#receiveControl(data)).on('error', ignore);
    ws.on('ping', (data) => {
      // A peer that pings without reading gets no pongs, which would pile up.
      if (this.#receiveControl(data) && this.isOpen && ws.bufferedAmount === 0) ws.pong(data);
    });
    ws.on('message', (data: Buffer, isBinary) => this.#receive(data, isBinary));
    ws.on('close', () => {
      this.#hasClosed = true;
      this.#pace.stop();
      if (!this.#isWorking) void this.#work();
    });
  }

  get isOpen(): boolean {
    return this.#closedMs === undefined && this.#ws.readyState === this.#ws.OPEN;
  }

  send<Type extends keyof Outgoing>(type: Type, payload: Outgoing[Type]): void {
    this.forward({ type, schema_version: SCHEMA_VERSION, message_id: randomUUID(), payload });
  }

  refuse(correlation_id: string, { code, message }: MessageError): void {
    this.#context.activity.count('message_errors', code);
    const retryable = code === 'rate_limited' || code === 'internal_error';
    this.send('error', { correlation_id, error_code: code, error_message: message, retryable });
  }

  /** Sends an envelope with a new timestamp, because the web app rejects the time format that nodes use. */
  forward(envelope: Omit<Envelope, 'payload'> & { readonly payload: object }): void {
    if (this.#ws.bufferedAmount > (this.peer ? MAX_UNSENT_BYTES : MAX_UNPROVEN_BYTES)) this.drop();
    if (!this.isOpen) return;
    const timestamp = formatTime(this.#context.clock.wallMs());
    this.#sent = new Promise((resolve) => {
      this.#ws.send(
        Buffer.from(JSON.stringify({ ...envelope, timestamp })),
        { binary: false },
        () => {
          if (this.#ws.isPaused) this.#aliveMs = this.#context.clock.monotonicMs();
          this.#recordBytes();
          resolve();
        },
      );
    });
    this.#recordBytes();
  }

  /** Waits until everything sent has reached the kernel, then yields to the event loop. Resolves to `isOpen`. */
  async flush(): Promise<boolean> {
    await this.#sent;
    await setImmediate();
    return this.isOpen;
  }

  /** Stops handling and sending messages at once. With `after`, the close frame is sent only once that resolves. */
  close(code: number, reason: string, after?: Promise<unknown>): void {
    if (this.#closedMs !== undefined) return;
    this.#closedMs = this.#context.clock.monotonicMs();
    this.#queue.length = this.#queuedBytes = 0;
    const sendFrame = (): void => this.#ws.close(code, reason);
    if (after) void after.then(sendFrame);
    else sendFrame();
    this.#ws.resume();
  }

  drop(): void {
    if (this.#isDropped) return;
    this.#isDropped = true;
    this.#context.activity.displaced('socket_bytes');
    this.close(1013, 'too much is waiting');
    this.#ws.terminate();
  }

  /** Call it every second or so. */
  checkDeadlines(nowMs: number): void {
    // Time during which the relay has paused reading, and has nothing to send, does not count as idle.
    if (this.#ws.isPaused && this.#ws.bufferedAmount === 0) this.#aliveMs = nowMs;
    const limitMs = this.#ws.isPaused ? STALLED_MS : DEAD_MS;
    if (nowMs - this.#aliveMs >= limitMs || nowMs - (this.#closedMs ?? nowMs) >= CLOSING_MS) {
      this.#ws.terminate();
    } else if (!this.peer && nowMs - this.openedMs >= CHALLENGE_MS) {
      this.close(4001, 'unauthorized');
    } else if (nowMs - this.#pingedMs >= PING_MS && this.isOpen) {
      this.#pingedMs = nowMs;
      this.#ws.ping();
    }
  }

  #afterRead(): void {
    this.#aliveMs = this.#context.clock.monotonicMs();
    if (!this.peer && this.#partialBytes > MAX_UNPROVEN_BYTES + MAX_HEADER_BYTES)
      this.#shutOut(1009, 'message too large');
    this.#recordBytes();
  }

  #shutOut(code: number, reason: string): void {
    this.close(code, reason);
    // ws keeps buffering frames after `close`, so stop reading.
    this.#ws.pause();
  }

  /** Returns false if frames come too fast. */
  #countFrame(): boolean {
    if (this.#pace.countFrame()) return true;
    if (!this.peer || this.#closedMs !== undefined) this.#shutOut(1008, 'too many frames');
    return false;
  }

  #receiveControl({ length }: Buffer): boolean {
    this.#partialBytes = Math.max(0, this.#partialBytes - length - MIN_HEADER_BYTES);
    return this.#countFrame();
  }

  #receive(data: Buffer, isBinary: boolean): void {
    const isFromNode = this.peer?.kind === 'node';
    this.#partialBytes = 0;
    if (!isFromNode || data.length < SMALL_FRAME_BYTES) this.#countFrame();
    if (!this.peer && data.length > MAX_UNPROVEN_BYTES) this.#shutOut(1009, 'message too large');
    if (this.#closedMs !== undefined) return;
    if (isBinary) {
      this.#context.onBinary(this, data);
      return;
    }
    this.received++;
    const task = this.#context.onText(this, data, !this.#pace.countMessage(isFromNode));
    if (task) this.#enqueue(task);
  }

  #enqueue(task: Task): void {
    this.#queue.push(task);
    this.#queuedBytes += task.bytes;
    this.#throttle();
    if (!this.#isWorking) void this.#work();
  }

  async #work(): Promise<void> {
    this.#isWorking = true;
    while (this.#queue.length > 0) {
      // Start one message per event loop iteration, round-robin by address, so that more sockets gain nothing.
      await this.#context.turns.run(() => setImmediate(), this.share);
      const task = this.#queue.shift();
      await task?.run();
      this.#queuedBytes = Math.max(0, this.#queuedBytes - (task?.bytes ?? 0));
      this.#throttle();
    }
    this.#isWorking = false;
    this.#recordBytes();
    if (this.#hasClosed) this.#context.onGone(this);
  }

  #throttle(): void {
    this.#recordBytes();
    if (this.#closedMs !== undefined) return;
    if (this.#pace.isWaiting || this.#queuedBytes > MAX_QUEUED_BYTES) this.#ws.pause();
    else if (this.#ws.isPaused) {
      this.#aliveMs = this.#context.clock.monotonicMs();
      this.#ws.resume();
    }
  }

  #recordBytes(): void {
    const isConnected = !this.#hasClosed && !this.#isDropped;
    const inTransit = isConnected ? this.#partialBytes + this.#ws.bufferedAmount : 0;
    this.#context.ceiling.set(this, this.#queuedBytes + inTransit);
  }
}
