import type { Duplex } from 'node:stream';
import type { ConnectionLimiter, Payer } from '../net/connection-limiter.js';
import type { Endpoint } from '../net/endpoint.js';
import type { MemoryGuard } from '../net/memory/guard.js';
import { opensUpgrade } from '../net/transport/first-byte.js';
import { opensLikeProxyHeader } from '../net/transport/proxy-header.js';
import type { SocketAccount } from '../net/memory/account.js';
import { READ_BYTES, type Conn } from '../net/transport/conn.js';
import type { Call, Caller, Holder, Leg, Reservation } from '../relay/interfaces.js';
import type { Relay } from '../relay/relay.js';
import type { Clock, Timer } from '../util/clock.js';
import { UNSCHEDULED, type Deadlines, type Scheduled } from '../util/deadlines.js';
import { FrameReader } from '../wire/frame-reader.js';
import { PREFIX_BYTES, peekHeader, type Header } from '../wire/frame.js';
import { requestTypeOf, type Refusal } from '../wire/reasons.js';
import type { Activity } from './activity.js';
import { ConnectionSlot } from './connection-slot.js';
import { refusalPacket } from './refusals.js';
import type { Replies } from './replies.js';
import type { RequestScheduler, Waiter } from './request-scheduler.js';
import type { CoreSettings } from './settings.js';
import { DISPLACEMENT_RANK, TRANSITIONS, type Event, type State } from './states.js';

/** While input cannot be served, up to this much is still read, so that a reset is noticed. */
const READ_AHEAD_BYTES = 16 * 1024;

export interface FrameHandler {
  serve(connection: Connection, frame: Buffer): void;
  refuseUnread(connection: Connection, reason: Refusal, header: Header | undefined): void;
}

/** What all connections share. */
export interface ConnectionContext {
  readonly clock: Clock;
  readonly settings: CoreSettings;
  readonly activity: Activity;
  readonly relay: Relay;
  readonly requests: FrameHandler;
  readonly limiter: ConnectionLimiter;
  readonly memory: MemoryGuard;
  readonly replies: Replies;
  readonly scheduler: RequestScheduler;
  readonly timeouts: Deadlines<Connection>;
  /** Starts the handshakes of a connection that has opened with TLS or HTTP. */
  upgrade(connection: Connection, input: Buffer): void;
}

/** Feeds one socket's frames to the handler in order, until it closes or joins a circuit. */
export class Connection
  extends ConnectionSlot<ConnectionContext>
  implements Holder, Caller, Scheduled, Waiter
{
  queued = false;
  dueMs = 0;
  heapIndex = UNSCHEDULED;
  readonly remote: Endpoint;
  readonly account: SocketAccount;
  readonly #stream: Duplex;
  readonly #reader = new FrameReader();
  #state: State = 'open';
  /** True until the first byte has shown which transport this is. */
  #mayUpgrade: boolean;
  /** Set while a reply waits for the budget's pace. */
  #delayedReply: Timer | undefined;
  #reservation: Reservation | undefined;
  #call: Call | undefined;
  #callHeader: Header | undefined;

  constructor(conn: Conn, payer: Payer, context: ConnectionContext) {
    super(conn.remote.host, payer, context);
    this.remote = conn.remote;
    this.#stream = conn.stream.on('data', this.#serve).on('end', this.#serve);
    this.#stream.on('close', this.#socketClosed);
    this.#mayUpgrade = conn.transport === 'tcp';
    this.account = context.memory.open(conn, payer.share);
    if (conn.meter) conn.meter.payer = this;
    this.#restartTimeout();
  }

  get reservation(): Reservation | undefined {
    return this.#reservation;
  }

  /** False once it has closed, or has given its socket to a circuit. */
  get isOpen(): boolean {
    return this.#state !== 'closed' && this.#state !== 'bridged';
  }

  get midRequest(): boolean {
    return this.#reader.size > 0 || this.#delayedReply !== undefined;
  }

  get rank(): number {
    return DISPLACEMENT_RANK[this.#state];
  }

  get backlogged(): boolean {
    return this.#stream.writableLength > 0;
  }

  get local(): Endpoint {
    return this.account.conn.local;
  }

  send(packet: Buffer): void {
    if (!this.context.replies.spend(packet.length)) {
      this.#stream.destroy();
      return;
    }
    this.account.write(packet);
    // Listen for `drain` only if this write began the backlog. Otherwise a listener is already set.
    if (this.#stream.writableLength === packet.length) this.#stream.once('drain', this.#serve);
    if (this.backlogged) this.#recordBuffers();
  }

  /** Later requests wait until the reply has been sent. */
  sendAfter(delayMs: number, packet: Buffer): void {
    this.context.timeouts.delete(this);
    this.#delayedReply = this.context.clock.after(delayMs, () => {
      this.#delayedReply = undefined;
      this.send(packet);
      this.#restartTimeout();
      this.#serve();
    });
  }

  /** Serves what has arrived. `input` is any data that was read before this object had the socket. */
  resume(input?: Buffer): void {
    this.#serve(input);
  }

  reserved(reservation: Reservation): void {
    this.#enter('reserve');
    this.#reservation = reservation;
    this.account.conn.keepAlive();
  }

  /** Returns false, after refusing the frame, if this connection cannot make a call. */
  beginCall(header: Header): boolean {
    if (!this.#enter('call')) {
      this.refuse('already-reserved', header);
      return false;
    }
    this.#callHeader = header;
    this.account.conn.keepAlive();
    this.context.timeouts.delete(this);
    return true;
  }

  trackCall(call: Call): void {
    if (this.#state === 'calling') this.#call = call;
  }

  displace(): void {
    this.context.activity.displaced('connections');
    this.account.conn.reset();
    this.close();
  }

  /** Gives up this object's place to the WebSocket that has opened on its socket. */
  retire(): void {
    this.#enter('bridge');
    this.#stream.off('close', this.#socketClosed);
    this.context.timeouts.delete(this);
    this.releaseSlot();
  }

  refuseCall(reason: Refusal): void {
    this.refuse(reason, this.#callHeader);
  }

  refuse(reason: Refusal, header?: Header): void {
    this.context.activity.refused(reason, this.remote.host, header && requestTypeOf(header));
    const packet = header && refusalPacket(header, reason);
    if (packet) {
      this.chargeReply(packet.length);
      this.send(packet);
    }
    this.close();
  }

  /** A connection that has sent nothing is a health probe, so it is not counted as a refusal. */
  timeOut(): void {
    if (this.account.socket.bytesRead === 0) this.close();
    else this.refuse('request-timeout');
  }

  bridge(caller?: Payer): Leg {
    this.#enter('bridge');
    if (caller) this.chargeCaller(caller);
    const { account, address, ip, lingerMs } = this;
    const party = { address, ip, transport: ip === undefined ? undefined : account.conn.transport };
    // A copy, because the reader's buffer may be far larger than what is left in it.
    return { party, account, early: Buffer.from(this.#detach()), lingerMs };
  }

  close(): void {
    if (!this.#enter('close')) return;
    const reservation = this.#reservation;
    this.#detach();
    this.account.close();
    // A call may have been waiting for this holder to finish a frame.
    if (reservation) this.context.relay.calls.match(reservation.namespace, reservation.peer);
  }

  /** It runs whoever owns the socket by then. */
  readonly #socketClosed = (): void => {
    this.close();
    this.releaseSlot();
    this.account.closed();
  };

  get #mayServe(): boolean {
    return (this.#state === 'open' || this.#state === 'reserved') && !this.#delayedReply;
  }

  #enter(event: Event): boolean {
    const next = TRANSITIONS[this.#state][event];
    if (next) this.#state = next;
    return next !== undefined;
  }

  /** Releases everything but the socket, and returns the unread input. */
  #detach(): Buffer {
    const { relay, timeouts } = this.context;
    this.#stream.off('data', this.#serve).off('end', this.#serve);
    timeouts.delete(this);
    this.#delayedReply?.cancel();
    this.#delayedReply = undefined;
    if (this.#reservation) relay.reservations.end(this.#reservation, 'closed');
    if (this.#call) relay.calls.remove(this.#call);
    this.#reservation = this.#call = this.#callHeader = undefined;
    const rest = this.#reader.takeRest();
    this.#recordBuffers();
    return rest;
  }

  #recordBuffers(): void {
    const stream = this.#stream;
    const inSocket = this.midRequest && stream.isPaused() ? READ_BYTES : 0;
    this.account.hold(this.#reader.heldBytes + inSocket + stream.writableLength);
  }

  /** Runs on input, on the end of input, when a stalled reply has left, and when it is scheduled. */
  readonly #serve = (chunk?: Buffer): void => {
    if (chunk && this.#mayUpgrade && opensUpgrade(chunk) && this.#enter('upgrade')) {
      this.#stream.off('data', this.#serve).off('end', this.#serve);
      this.context.upgrade(this, chunk);
      return;
    }
    this.#mayUpgrade = false;
    if (chunk) this.#reader.push(chunk);
    try {
      while (this.#mayServe && this.#serveFrame());
      if (this.#mayServe) this.#awaitRequest();
      else if (this.#state === 'calling' || this.#delayedReply) this.#readAhead();
      if (this.#state !== 'bridged') this.#recordBuffers();
    } catch (error) {
      // A bug met by one peer must not take every circuit down with it.
      this.context.activity.failed('request', error);
      this.close();
    }
  };

  #serveFrame(): boolean {
    const { clock, settings, requests, scheduler } = this.context;
    const reader = this.#reader;
    if (reader.claimedBytes > settings.max_frame_bytes) {
      const reason = opensLikeProxyHeader(reader.peek()) ? 'malformed' : 'too-large';
      requests.refuseUnread(this, reason, peekHeader(reader.peek().subarray(PREFIX_BYTES)));
      return false;
    }
    if (!reader.hasFrame || this.backlogged || !scheduler.mayServe(this)) return false;
    const startedMs = this.#restartTimeout();
    requests.serve(this, reader.takeFrame());
    scheduler.spend(clock.monotonicMs() - startedMs);
    return true;
  }

  #awaitRequest(): void {
    if (this.#reader.hasFrame) {
      this.#readAhead();
    } else if (!this.#stream.readableEnded) {
      if (this.#stream.isPaused()) this.#stream.resume();
      if (this.#reservation) this.#awaitCall(this.#reservation);
    } else if (this.midRequest) {
      this.refuse('malformed');
    } else {
      this.close();
    }
  }

  /** A reserved connection may idle without a timeout, unless it has sent part of a frame. */
  #awaitCall({ namespace, peer }: Reservation): void {
    if (!this.midRequest) {
      this.context.timeouts.delete(this);
      this.context.relay.calls.match(namespace, peer);
    } else if (this.heapIndex === UNSCHEDULED) {
      this.#restartTimeout();
    }
  }

  #readAhead(): void {
    if (this.#reader.size >= READ_AHEAD_BYTES) this.#stream.pause();
  }

  /** Returns the current time, which saves the caller a second read of the clock. */
  #restartTimeout(): number {
    const { clock, settings, timeouts } = this.context;
    const nowMs = clock.monotonicMs();
    timeouts.set(this, nowMs + settings.request_timeout_seconds * 1000);
    return nowMs;
  }
}
