import type { Socket } from 'node:net';
import { canonicalIp, type Address } from '../base/address.js';
import { READ_BYTES, type BufferLimit } from '../base/buffer-limit.js';
import type { Clock } from '../base/clock.js';
import { UNSCHEDULED, type Deadlines, type Scheduled } from '../base/deadlines.js';
import type { Door } from '../base/door.js';
import type { Endpoint } from '../base/endpoint.js';
import { closeAfterFlush } from '../base/linger.js';
import type { Refusal } from '../base/reasons.js';
import { KEEPALIVE_MS } from '../base/sockets.js';
import type { Turns, Waiter } from '../base/turns.js';
import type { Caller, Holder, Leg } from '../relay/ports.js';
import type { Relay } from '../relay/relay.js';
import type { Reservation } from '../relay/reservations.js';
import type { Call } from '../relay/switchboard.js';
import { FrameReader } from '../wire/frame-reader.js';
import { PREFIX_BYTES, peekHeader, type Header } from '../wire/frame.js';
import { opensLikeProxyHeader } from '../wire/proxy-header.js';
import type { ServerLimits, ServerPool, ServerReporter } from './ports.js';
import { refusalPacket } from './refusals.js';
import { requestTypeOf, type Requests } from './requests.js';
import { nextState, servesRequests, type Event, type State } from './states.js';

/** Input that cannot be served yet is read ahead this far, so that a reset is still noticed. */
const READ_AHEAD_BYTES = 16 * 1024;

export interface Ends {
  readonly remote: Endpoint;
  readonly local?: Endpoint;
}

/** What all connections share. */
export interface Shared {
  readonly clock: Clock;
  readonly limits: ServerLimits;
  readonly reporter: ServerReporter;
  readonly relay: Relay;
  readonly requests: Requests;
  readonly pool: ServerPool | undefined;
  readonly door: Door;
  readonly buffers: BufferLimit;
  readonly turns: Turns;
  readonly timeouts: Deadlines<Connection>;
}

/** Feeds one socket's frames to `Requests` in order, until it closes or joins a circuit. */
export class Connection implements Holder, Caller, Scheduled, Waiter {
  queued = false;
  dueMs = 0;
  slot = UNSCHEDULED;
  readonly remote: Endpoint;
  readonly address: Address;
  readonly #socket: Socket;
  readonly #shared: Shared;
  readonly #reader = new FrameReader();
  readonly #local: Endpoint | undefined;
  #state: State = 'open';
  #hasPlace = true;
  /** Set where this is a leg from another member of a pool. */
  lingerMs: number | undefined;
  #reservation: Reservation | undefined;
  #call: Call | undefined;
  #callHeader: Header | undefined;

  /** It must have a place at the door. `local` is given where a load balancer has stated it. */
  constructor(socket: Socket, { remote, local }: Ends, address: Address, shared: Shared) {
    this.remote = remote;
    this.#local = local;
    this.address = address;
    this.#socket = socket;
    this.#shared = shared;
    socket.on('data', this.#serve).on('end', this.#serve);
    this.#restartTimeout();
  }

  get reservation(): Reservation | undefined {
    return this.#reservation;
  }

  get midRequest(): boolean {
    return this.#reader.size > 0;
  }

  get backlogged(): boolean {
    return this.#socket.writableLength > 0;
  }

  get local(): Endpoint {
    if (this.#local) return this.#local;
    const { localAddress = '', localPort = 0 } = this.#socket;
    return { host: canonicalIp(localAddress), port: localPort };
  }

  send(packet: Buffer): void {
    this.#socket.write(packet);
    // Only the first write to stall needs to ask for a wake-up.
    if (this.#socket.writableLength === packet.length) this.#socket.once('drain', this.#serve);
    if (this.backlogged) this.#account();
  }

  /** `input` is what was read before this connection had the socket. */
  resume(input?: Buffer): void {
    this.#serve(input);
  }

  reserved(reservation: Reservation): void {
    this.#enter('reserve');
    this.#reservation = reservation;
    this.#socket.setKeepAlive(true, KEEPALIVE_MS);
  }

  /** False where it cannot make a call, and has been refused. */
  beginCall(header: Header): boolean {
    if (!this.#enter('call')) {
      this.refuse('already-reserved', header);
      return false;
    }
    this.#callHeader = header;
    this.#socket.setKeepAlive(true, KEEPALIVE_MS);
    this.#shared.timeouts.delete(this);
    return true;
  }

  waitAs(call: Call): void {
    if (this.#state === 'calling') this.#call = call;
  }

  /** Stops counting against its address's connections. */
  giveUpPlace(): void {
    if (this.#hasPlace) this.#shared.door.leave(this.address);
    this.#hasPlace = false;
  }

  refuseCall(reason: Refusal): void {
    this.refuse(reason, this.#callHeader);
  }

  refuse(reason: Refusal, header?: Header): void {
    this.#shared.reporter.refused(reason, this.remote.host, header && requestTypeOf(header));
    const packet = header && refusalPacket(header, reason);
    if (packet) this.send(packet);
    this.close();
  }

  /** An empty connection is a health probe, however long it stays. */
  timeOut(): void {
    if (this.#socket.bytesRead === 0) this.close();
    else this.refuse('request-timeout');
  }

  bridge(): Leg {
    this.#enter('bridge');
    // A copy, because the reader's buffer may be far larger than what is left in it.
    return { socket: this.#socket, early: Buffer.from(this.#letGo()), lingerMs: this.lingerMs };
  }

  close(): void {
    if (!this.#enter('close')) return;
    const held = this.#reservation;
    this.#letGo();
    closeAfterFlush(this.#socket, this.#shared.clock);
    // A call may have been waiting for this holder to finish a frame.
    if (held) this.#shared.relay.switchboard.putThrough(held.namespace, held.peer);
  }

  #enter(event: Event): boolean {
    const next = nextState(this.#state, event);
    if (next) this.#state = next;
    return next !== undefined;
  }

  /** Gives up all that it holds but the socket, and returns the unread input. */
  #letGo(): Buffer {
    const { relay, timeouts } = this.#shared;
    this.#socket.off('data', this.#serve).off('end', this.#serve);
    timeouts.delete(this);
    if (this.#reservation) relay.reservations.end(this.#reservation, 'closed');
    if (this.#call) relay.switchboard.withdraw(this.#call);
    this.#reservation = this.#call = this.#callHeader = undefined;
    const rest = this.#reader.takeRest();
    this.#account();
    return rest;
  }

  #account(): void {
    const socket = this.#socket;
    const unread = this.#reader.heldBytes + (this.midRequest && socket.isPaused() ? READ_BYTES : 0);
    this.#shared.buffers.hold(socket, unread + socket.writableLength);
  }

  /** Runs on input, on the end of input, when a stalled reply has left, and when its turn comes. */
  readonly #serve = (chunk?: Buffer): void => {
    if (chunk) this.#reader.push(chunk);
    try {
      while (servesRequests(this.#state) && this.#serveFrame());
      if (servesRequests(this.#state)) this.#awaitRequest();
      else if (this.#state === 'calling') this.#readAhead();
      this.#account();
    } catch (error) {
      // A bug met by one peer must not take every circuit down with it.
      this.#shared.reporter.failed('request', error);
      this.close();
    }
  };

  #serveFrame(): boolean {
    const { clock, limits, requests, turns } = this.#shared;
    const reader = this.#reader;
    if (reader.claimedBytes > limits.max_frame_bytes) {
      const reason = opensLikeProxyHeader(reader.peek()) ? 'malformed' : 'too-large';
      requests.refuseUnread(this, reason, peekHeader(reader.peek().subarray(PREFIX_BYTES)));
      return false;
    }
    if (!reader.hasFrame || this.backlogged || !turns.mayServe(this)) return false;
    const startedMs = this.#restartTimeout();
    requests.serve(this, reader.takeFrame());
    turns.spend(clock.monotonicMs() - startedMs);
    return true;
  }

  #awaitRequest(): void {
    if (this.#reader.hasFrame) {
      this.#readAhead();
    } else if (!this.#socket.readableEnded) {
      if (this.#socket.isPaused()) this.#socket.resume();
      if (this.#reservation) this.#awaitCall(this.#reservation);
    } else if (this.midRequest) {
      this.refuse('malformed');
    } else {
      this.close();
    }
  }

  /** A holder may be silent, but not in the middle of a frame. */
  #awaitCall({ namespace, peer }: Reservation): void {
    if (!this.midRequest) {
      this.#shared.timeouts.delete(this);
      this.#shared.relay.switchboard.putThrough(namespace, peer);
    } else if (this.slot === UNSCHEDULED) {
      this.#restartTimeout();
    }
  }

  #readAhead(): void {
    if (this.#reader.size >= READ_AHEAD_BYTES) this.#socket.pause();
  }

  /** Returns the time. */
  #restartTimeout(): number {
    const { clock, limits, timeouts } = this.#shared;
    const nowMs = clock.monotonicMs();
    timeouts.set(this, nowMs + limits.request_timeout_seconds * 1000);
    return nowMs;
  }
}
