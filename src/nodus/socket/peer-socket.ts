import { randomUUID } from 'node:crypto';
import type { Duplex } from 'node:stream';
import { setImmediate } from 'node:timers/promises';
import type { WebSocket } from 'ws';
import type { ByteCeiling, Holding } from '../../net/byte-ceiling.js';
import type { ShareKey } from '../../net/shares.js';
import type { Clock, Timer } from '../../util/clock.js';
import { ignore } from '../../util/errors.js';
import { TokenBucket } from '../../util/token-bucket.js';
import type { Activity } from '../activity.js';
import type { MessageError } from '../protocol/errors.js';
import { formatTime } from '../protocol/fields.js';
import { SCHEMA_VERSION, type Envelope, type Outgoing } from '../protocol/messages.js';
import { randomHex } from '../protocol/secrets.js';
import { MIB } from '../settings.js';
import type { Login } from '../store/accounts.js';
import type { Identity } from '../store/peers.js';

export const CHALLENGE_MS = 30_000;
const PING_MS = 54_000;
const DEAD_MS = 60_000;
/** How long a peer has to answer a close frame. */
const CLOSING_MS = 5000;
const MESSAGE_RATE = { burst: 250, perSecond: 100 };
const MAX_UNPROVEN_BYTES = 64 * 1024;
/** A peer's frame has a header of 6 to 14 bytes. */
const [MIN_HEADER_BYTES, MAX_HEADER_BYTES] = [6, 14];
/** Reading pauses while this much waits to be handled. Each message counts for a little more than its size. */
const [MAX_QUEUED_BYTES, TASK_BYTES] = [MIB, 1024];
/** A peer that leaves this much unread cannot keep up. */
const MAX_UNSENT_BYTES = 16 * MIB;

/** The handling of one message. It must not throw. */
export type Task = () => void | Promise<void>;

export interface SocketContext {
  readonly clock: Clock;
  readonly activity: Activity;
  readonly ceiling: ByteCeiling;
  /** Returns the task to run in its turn, or nothing if the message has been dealt with. */
  onText(socket: PeerSocket, text: string, isOverRate: boolean): Task | undefined;
  onBinary(socket: PeerSocket, frame: Buffer): void;
  /** Called once the socket has closed, and its last task has ended. */
  onGone(socket: PeerSocket): void;
}

/** Runs one WebSocket's messages in order, and bounds its rate, its memory and its silence. */
export class PeerSocket implements Holding {
  /** Undefined until the socket is proven. */
  peer: Identity | undefined;
  login: Login | undefined;
  bytes = 0;
  readonly share: ShareKey;
  readonly nonce = randomHex();
  readonly openedMs: number;
  readonly #ws: WebSocket;
  readonly #context: SocketContext;
  readonly #rate = new TokenBucket(MESSAGE_RATE);
  readonly #queue: { readonly task: Task; readonly bytes: number }[] = [];
  #queuedBytes = 0;
  /** What has arrived of a message that is not whole yet. */
  #partialBytes = 0;
  #isWorking = false;
  #isDropped = false;
  #hasClosed = false;
  #slowed: Timer | undefined;
  #sent: Promise<void> | undefined;
  #aliveMs: number;
  #pingedMs: number;
  /** When the relay closed it. Nothing more is handled after that. */
  #closedMs: number | undefined;

  constructor(ws: WebSocket, stream: Duplex, share: ShareKey, context: SocketContext) {
    this.#ws = ws;
    this.#context = context;
    this.share = share;
    this.openedMs = this.#aliveMs = this.#pingedMs = context.clock.monotonicMs();
    // ws parses a chunk between these two listeners.
    stream.prependListener('data', ({ length }: Buffer) => (this.#partialBytes += length));
    stream.on('data', () => this.#afterRead());
    const onControlFrame = ({ length }: Buffer): void => {
      this.#partialBytes = Math.max(0, this.#partialBytes - length - MIN_HEADER_BYTES);
    };
    ws.on('ping', onControlFrame).on('pong', onControlFrame).on('error', ignore);
    // A peer that pings without reading gets no pongs, which would pile up.
    ws.on('ping', (data) => {
      if (this.isOpen && ws.bufferedAmount === 0) ws.pong(data);
    });
    ws.on('message', (data: Buffer, isBinary) => this.#receive(data, isBinary));
    ws.on('close', () => {
      this.#hasClosed = true;
      this.#slowed?.cancel();
      if (!this.#isWorking) void this.#work();
    });
  }

  get isOpen(): boolean {
    return this.#ws.readyState === this.#ws.OPEN;
  }

  send<Type extends keyof Outgoing>(type: Type, payload: Outgoing[Type]): void {
    this.forward({ type, schema_version: SCHEMA_VERSION, message_id: randomUUID(), payload });
  }

  refuse(correlation_id: string, { code, message }: MessageError): void {
    this.#context.activity.count('message_errors', code);
    const retryable = code === 'rate_limited' || code === 'internal_error';
    this.send('error', { correlation_id, error_code: code, error_message: message, retryable });
  }

  /** Sends an envelope under a fresh time, since browsers reject the spelling that nodes use. */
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

  /** Waits until the kernel has all that was sent, and others have had a turn. Resolves to `isOpen`. */
  async flush(): Promise<boolean> {
    await this.#sent;
    await setImmediate();
    return this.isOpen;
  }

  close(code: number, reason: string): void {
    this.#closedMs ??= this.#context.clock.monotonicMs();
    this.#queue.length = this.#queuedBytes = 0;
    this.#ws.close(code, reason);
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
    // The peer cannot be heard while the relay is the one that is not reading.
    if (this.#ws.isPaused && this.#ws.bufferedAmount === 0) this.#aliveMs = nowMs;
    if (nowMs - this.#aliveMs >= DEAD_MS || nowMs - (this.#closedMs ?? nowMs) >= CLOSING_MS) {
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
      this.#refuseSize();
    this.#recordBytes();
  }

  #refuseSize(): void {
    this.close(1009, 'message too large');
    // ws would go on collecting the message, so nothing more is read.
    this.#ws.pause();
  }

  #receive(data: Buffer, isBinary: boolean): void {
    this.#partialBytes = 0;
    if (this.#closedMs !== undefined) return;
    if (!this.peer && data.length > MAX_UNPROVEN_BYTES) {
      this.#refuseSize();
    } else if (isBinary) {
      this.#context.onBinary(this, data);
    } else {
      const task = this.#context.onText(this, data.toString(), !this.#spendRate());
      if (task) this.#enqueue(task, data.length + TASK_BYTES);
    }
  }

  /** Returns false if the message must be refused. A node is slowed instead, since it ignores errors. */
  #spendRate(): boolean {
    const { clock } = this.#context;
    const nowMs = clock.monotonicMs();
    if (this.peer?.kind !== 'node') return this.#rate.tryTake(nowMs);
    this.#rate.take(nowMs);
    const waitMs = this.#rate.waitMs(nowMs);
    if (waitMs === 0) return true;
    this.#slowed?.cancel();
    this.#slowed = clock.after(waitMs, () => {
      this.#slowed = undefined;
      this.#throttle();
    });
    this.#throttle();
    return true;
  }

  #enqueue(task: Task, bytes: number): void {
    this.#queue.push({ task, bytes });
    this.#queuedBytes += bytes;
    this.#throttle();
    if (!this.#isWorking) void this.#work();
  }

  async #work(): Promise<void> {
    this.#isWorking = true;
    for (let next = this.#queue.shift(); next; next = this.#queue.shift()) {
      await next.task();
      this.#queuedBytes = Math.max(0, this.#queuedBytes - next.bytes);
      this.#throttle();
      // Other sockets get a turn between two messages.
      await setImmediate();
    }
    this.#isWorking = false;
    this.#recordBytes();
    if (this.#hasClosed) this.#context.onGone(this);
  }

  #throttle(): void {
    this.#recordBytes();
    if (this.#closedMs !== undefined) return;
    if (this.#slowed || this.#queuedBytes > MAX_QUEUED_BYTES) this.#ws.pause();
    else if (this.#ws.isPaused) this.#ws.resume();
  }

  #recordBytes(): void {
    const isConnected = !this.#hasClosed && !this.#isDropped;
    const inTransit = isConnected ? this.#partialBytes + this.#ws.bufferedAmount : 0;
    this.#context.ceiling.set(this, this.#queuedBytes + inTransit);
  }
}
