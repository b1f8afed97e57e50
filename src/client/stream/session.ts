// The resumption layer. It carries one stream over whatever paths it is given, and opens none itself.
import { EventEmitter } from 'node:events';
import { every, type Clock, type Timer } from '../../util/clock.js';
import { StreamError } from '../errors.js';
import { FRAME, encodeFrame, readAck, readOffset } from './frames.js';
import { Liveness } from './liveness.js';
import { decodeMessage, encodeMessage, type Message } from './messages.js';
import { Path, type PathInfo, type PathOwner, type PathSocket } from './path.js';
import { Receiver } from './receiver.js';
import { Sender } from './sender.js';
import { Stream, type Callback, type Carrier, type RemotePeer } from './stream.js';

const RESUME_TIMEOUT_MS = 120_000;
/** How long the caller of a complete stream waits for the host's `bye`. */
const FAREWELL_MS = 10_000;
const MAX_PATHS = 4;

interface SessionEvents {
  /** The newest path has changed or is expiring, or a second has passed. */
  review: [];
  message: [message: Message];
  over: [];
}

export class Session extends EventEmitter<SessionEvents> implements Carrier {
  readonly stream: Stream;
  isOver = false;
  /** The last reason for which a path could not be opened. */
  pathFault: unknown;
  readonly #clock: Clock;
  readonly #isHost: boolean;
  readonly #resumeTimeoutMs: number;
  readonly #liveness: Liveness;
  readonly #sender: Sender;
  readonly #receiver: Receiver;
  /** Oldest first. The last is in use, and the others are being retired. */
  readonly #paths: Path[] = [];
  readonly #ticks: Timer;
  #stuckSeconds = 0;
  #acknowledgedAtTick = 0;
  #mayResume = true;

  constructor(
    clock: Clock,
    role: 'host' | 'caller',
    remote: RemotePeer,
    resumeTimeoutMs = RESUME_TIMEOUT_MS,
  ) {
    super();
    this.#clock = clock;
    this.#isHost = role === 'host';
    this.stream = new Stream(remote, this);
    this.#resumeTimeoutMs = resumeTimeoutMs;
    this.#liveness = new Liveness(clock, () => this.path);
    this.#sender = new Sender(
      clock,
      () => this.path,
      () => this.#pump(),
    );
    this.#receiver = new Receiver(clock, this.stream, (ack) => this.path?.send(ack));
    this.#ticks = every(clock, 1000, () => this.#tick());
  }

  get path(): Path | undefined {
    return this.#paths.at(-1);
  }

  get received(): number {
    return this.#receiver.buffer.received;
  }

  get bytesRead(): number {
    return this.#receiver.buffer.bytes;
  }

  get bytesWritten(): number {
    return this.#sender.buffer.offset - Number(this.#sender.buffer.hasEnded);
  }

  get room(): number {
    return this.#sender.room;
  }

  get heldBytes(): number {
    const buffered = this.#sender.buffer.heldBytes + this.#receiver.buffer.heldBytes;
    return this.#paths.reduce((sum, path) => sum + path.heldBytes, buffered);
  }

  /** True once each end has all of the other's bytes. */
  get isComplete(): boolean {
    return this.#sender.buffer.isComplete && this.#receiver.buffer.isComplete;
  }

  /** Moves the stream to a new path. `received` is how much the other end says that it has. */
  attach(connection: PathSocket, info: PathInfo, received: number): void {
    if (this.isOver || received > this.#sender.buffer.offset) {
      connection.socket.destroy();
      return;
    }
    const path = new Path(connection, info, this.#clock, this.#pathOwner);
    this.#paths.push(path);
    this.pathFault = undefined;
    this.#sender.buffer.acknowledge(received);
    path.start();
    this.#liveness.askAgain();
    if (this.#paths.length > MAX_PATHS) this.#paths[0]?.drop();
    this.#resend();
    this.#announcePath();
  }

  /** A message is not sent again if its path is lost. */
  send(message: Message): void {
    this.path?.send(encodeFrame(FRAME.message, encodeMessage(message)));
  }

  /** The stream keeps its present path, and fails when that is lost. */
  stopResuming(): void {
    this.#mayResume = false;
    if (!this.path) this.fail(new StreamError('no-path'));
  }

  /** The host has said that it has everything, and has forgotten the stream. */
  confirmFinished(): void {
    const { buffer } = this.#sender;
    if (buffer.hasEnded && this.#receiver.buffer.isComplete) buffer.acknowledge(buffer.offset);
    this.#sender.pump();
    this.fail(new StreamError('reset'));
  }

  /** Ends the session. The application gets the error only if data is lost, or when it next writes. */
  fail(error: Error): void {
    if (!this.#stop()) return;
    const { stream } = this;
    if (!this.#receiver.buffer.isComplete || (this.#sender.hasUndelivered && stream.readableEnded))
      stream.destroy(error);
    // What has arrived whole can still be read.
    else if (this.#sender.hasUndelivered) stream.once('end', () => stream.destroy(error));
    this.#sender.fail(error);
  }

  ping(): Promise<boolean> {
    return this.#liveness.check();
  }

  read(): void {
    this.#receiver.read();
  }

  write(chunks: Buffer[], done: Callback): void {
    this.#sender.write(chunks, done);
  }

  end(done: Callback): void {
    this.#sender.end(done);
  }

  /** A stream that is destroyed after both ends were sent still delivers its last bytes, as a socket does. */
  abandon(error: Error | null): void {
    if (this.#sender.buffer.hasEnded && this.#receiver.buffer.isComplete) return;
    this.#receiver.acknowledge();
    this.path?.send(encodeFrame(FRAME.reset));
    this.#stop();
    this.#sender.fail(error ?? new Error('the stream was destroyed'));
  }

  readonly #pathOwner: PathOwner = {
    data: (offset, piece) => {
      if (this.isOver) return;
      this.#receiver.add(offset, piece);
      if (offset > this.bytesRead) this.stream.emit('held');
      if (this.#receiver.buffer.isComplete) this.#advance();
    },
    control: (_path, type, body) => {
      if (!this.isOver) this.#control(type, body);
    },
    backlogged: () => this.stream.emit('held'),
    changed: () => {
      this.#pump();
      if (this.path?.isExpiring) this.emit('review');
    },
    lost: (path) => {
      const wasInUse = path === this.path;
      this.#paths.splice(this.#paths.indexOf(path), 1);
      this.#sender.forget(path);
      if (wasInUse) {
        this.#announcePath();
        this.#liveness.askAgain();
      }
      if (this.path) this.#resend();
      else if (!this.#mayResume) this.fail(new StreamError('no-path'));
    },
  };

  #control(type: number, body: Buffer): void {
    if (type === FRAME.ack) this.#sender.acknowledge(...readAck(body));
    else if (type === FRAME.end) this.#receiver.end(readOffset(body));
    else if (type === FRAME.reset) this.fail(new StreamError('reset'));
    else if (type === FRAME.bye && !this.#isHost) this.confirmFinished();
    const message = type === FRAME.message && decodeMessage(body);
    if (message) this.emit('message', message);
    this.#advance();
  }

  /** Sends again what may have been lost with a path: the last ack, and unacknowledged data. */
  #resend(): void {
    this.#receiver.acknowledge();
    this.#advance();
  }

  #pump(): void {
    this.#sender.pump();
    if (this.stream.writableLength === 0) this.stream.emit('room');
  }

  #advance(): void {
    if (this.isOver) return;
    this.#pump();
    for (const old of this.#paths.slice(0, -1)) {
      if (old.sentUpTo <= this.#sender.buffer.acknowledged) old.retire();
    }
    // The caller waits for this. Only it can open a new path, which is needed if its last ack was lost.
    if (this.#isHost && this.isComplete) {
      this.path?.send(encodeFrame(FRAME.bye));
      this.#stop();
    }
  }

  #announcePath(): void {
    process.nextTick(() => {
      if (this.isOver) return;
      this.emit('review');
      this.stream.emit('path');
    });
  }

  #tick(): void {
    const { acknowledged, offset } = this.#sender.buffer;
    const hasAdvanced = acknowledged > this.#acknowledgedAtTick;
    this.#acknowledgedAtTick = acknowledged;
    this.#liveness.tick();
    for (const path of [...this.#paths]) path.tick(path !== this.path && !hasAdvanced);
    // Time on paths that deliver nothing counts as time without a path.
    const isStuck = !this.path || (acknowledged < offset && !hasAdvanced);
    this.#stuckSeconds = isStuck ? this.#stuckSeconds + 1 : 0;
    if (1000 * this.#stuckSeconds > this.#patienceMs) {
      this.fail(new StreamError('no-path', { cause: this.pathFault }));
    }
    this.emit('review');
  }

  /** A path that is merely slow gets the default time, even if the application has chosen less. */
  get #patienceMs(): number {
    if (this.isComplete) return FAREWELL_MS;
    return Math.max(this.#resumeTimeoutMs, this.path ? RESUME_TIMEOUT_MS : 0);
  }

  /** Returns false if it had stopped already. */
  #stop(): boolean {
    if (this.isOver) return false;
    this.isOver = true;
    this.#ticks.cancel();
    this.#receiver.stop();
    this.#liveness.stop();
    for (const path of this.#paths.splice(0)) path.close();
    this.emit('over');
    return true;
  }
}
