import type { Socket } from 'node:net';
import type { BufferLimit } from '../base/buffer-limit.js';
import type { Clock, Timer } from '../base/clock.js';
import { closeAfterFlush } from '../base/linger.js';
import type { CircuitEnd } from '../base/reasons.js';
import type { Budget } from './budget.js';
import { Flow, type Direction, type Meter } from './flow.js';
import type { Ceilings, Leg } from './ports.js';
import { Bucket, type Shaped, type Shaper } from './shaper.js';

/** What all circuits share. */
export interface Exchange {
  readonly clock: Clock;
  /** Bytes relayed since the start. */
  readonly traffic: Record<Direction, number>;
  readonly budget: Budget;
  readonly shaper: Shaper;
  readonly buffers: BufferLimit;
  /** Sockets of circuits, live or ended, that are not closed yet. */
  openLegs: number;
  budgetSpent(): void;
  ended(circuit: Circuit, reason: CircuitEnd, durationMs: number): void;
}

/** Two legs piped together, until the first of its limits or peers ends it. */
export class Circuit implements Meter, Shaped {
  readonly bucket = new Bucket();
  readonly #exchange: Exchange;
  readonly #sockets: readonly [caller: Socket, host: Socket];
  readonly #toHost: Flow;
  readonly #toCaller: Flow;
  readonly #startedMs: number;
  readonly #deadline: Timer;
  readonly #isForwarded: boolean;
  readonly #callerLingerMs: number | undefined;
  #bytesLeft: number;
  #lastActiveMs: number;
  /** Set per chunk in place of reading the clock; `idleMs` turns it into a time. */
  #active = false;
  /** A leg is lost. The circuit lasts until the shaper has let out what was read from it. */
  #broken = false;
  #ended = false;

  constructor(exchange: Exchange, caller: Leg, host: Leg, ceilings: Ceilings) {
    this.#exchange = exchange;
    this.#sockets = [caller.socket, host.socket];
    this.#toHost = new Flow('toHost', caller, host, this);
    this.#toCaller = new Flow('toCaller', host, caller, this);
    this.#bytesLeft = ceilings.maxBytes;
    this.#isForwarded = ceilings.isForwarded === true;
    this.#callerLingerMs = caller.lingerMs;
    this.#startedMs = this.#lastActiveMs = exchange.clock.monotonicMs();
    this.#deadline = exchange.clock.after(ceilings.maxDurationMs, () => this.end('duration-limit'));
  }

  start(caller: Leg, host: Leg): void {
    const closed = (): void => this.#legClosed();
    this.#exchange.openLegs += this.#sockets.length;
    for (const socket of this.#sockets) socket.on('close', closed);
    this.#toCaller.start(host.early);
    this.#toHost.start(caller.early);
  }

  get buffers(): BufferLimit {
    return this.#exchange.buffers;
  }

  get heldBytes(): number {
    return this.#toHost.heldBytes + this.#toCaller.heldBytes;
  }

  pace(bytes: number): number {
    return this.#exchange.shaper.take(this, bytes);
  }

  /** Each direction has a right to half, and gets whatever the other does not need. */
  release(bytes: number): void {
    const claim = Math.max(Math.floor(bytes / 2), bytes - this.#toCaller.heldBytes);
    const toHost = Math.min(this.#toHost.heldBytes, claim);
    this.#toHost.release(toHost);
    this.#toCaller.release(bytes - toHost);
    if (this.#broken && this.heldBytes === 0) this.end('error');
  }

  account(): void {
    this.#toHost.account();
    this.#toCaller.account();
  }

  admit(direction: Direction, bytes: number): number {
    const { budget, traffic } = this.#exchange;
    // What another member sends has passed its meter, whatever has gone the other way meanwhile.
    const ownLimit =
      this.#isForwarded && direction === 'toCaller' ? bytes : Math.max(0, this.#bytesLeft);
    const allowed = Math.min(bytes, ownLimit, budget.leftBytes);
    budget.spend(allowed);
    this.#bytesLeft -= allowed;
    traffic[direction] += allowed;
    return allowed;
  }

  progressed(): void {
    this.#active = true;
    if (this.#bytesLeft <= 0 && (!this.#isForwarded || this.#toCaller.isFinished))
      this.end('byte-limit');
    if (this.#exchange.budget.leftBytes === 0) this.#exchange.budgetSpent();
  }

  /** Never more than the truth, and short of it by at most the time between two calls. */
  idleMs(nowMs: number): number {
    // Waiting for the shaper is not idleness.
    if (this.#active || this.heldBytes > 0) this.#lastActiveMs = nowMs;
    this.#active = false;
    return nowMs - this.#lastActiveMs;
  }

  end(reason: CircuitEnd): void {
    if (this.#ended) return;
    this.#ended = true;
    const { clock, shaper } = this.#exchange;
    shaper.forget(this);
    this.#deadline.cancel();
    this.#toHost.stop();
    this.#toCaller.stop();
    const [caller, host] = this.#sockets;
    closeAfterFlush(caller, clock, this.#callerLingerMs);
    closeAfterFlush(host, clock);
    this.#exchange.ended(this, reason, clock.monotonicMs() - this.#startedMs);
  }

  /** A leg that closes in order leaves the other to flush, however slowly its peer reads. */
  #legClosed(): void {
    this.#exchange.openLegs--;
    const closed = this.#sockets.filter((socket) => socket.destroyed);
    for (const socket of closed) this.buffers.hold(socket, 0);
    if (closed.some((socket) => !socket.readableEnded || !socket.writableFinished)) {
      this.#broken = true;
      this.#toHost.salvage();
      this.#toCaller.salvage();
      if (this.heldBytes === 0) this.end('error');
    } else if (closed.length === this.#sockets.length) {
      this.end('remote-closed');
    }
  }
}
