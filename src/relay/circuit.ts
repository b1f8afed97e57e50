import type { Socket } from 'node:net';
import type { BufferLimit } from '../net/buffer-limit.js';
import type { Clock, Timer } from '../util/clock.js';
import { closeAfterFlush } from '../net/linger.js';
import type { CircuitEnd } from '../wire/reasons.js';
import type { Budget } from './budget.js';
import { Flow, type Direction, type Meter } from './flow.js';
import type { CircuitLimits, Leg } from './interfaces.js';
import { Bucket, type Shaped, type Shaper } from './shaper.js';

/** What all circuits share. */
export interface CircuitContext {
  readonly clock: Clock;
  /** Bytes relayed since the start. */
  readonly traffic: Record<Direction, number>;
  readonly budget: Budget;
  readonly shaper: Shaper;
  readonly buffers: BufferLimit;
  /** How many sockets of live or ended circuits are not closed yet. */
  openLegs: number;
  budgetSpent(): void;
  ended(circuit: Circuit, reason: CircuitEnd, durationMs: number): void;
}

/** Pipes two legs together, until a limit or a peer ends the circuit. */
export class Circuit implements Meter, Shaped {
  readonly bucket = new Bucket();
  readonly #context: CircuitContext;
  readonly #sockets: readonly [caller: Socket, host: Socket];
  readonly #toHost: Flow;
  readonly #toCaller: Flow;
  readonly #startedMs: number;
  readonly #deadline: Timer;
  readonly #isForwarded: boolean;
  readonly #callerLingerMs: number | undefined;
  #bytesLeft: number;
  #lastActiveMs: number;
  /** Set for each chunk, which is cheaper than reading the clock. `idleMs` turns it into a time. */
  #active = false;
  /** One leg has failed. The circuit lasts until the shaper has released what was read from it. */
  #broken = false;
  #ended = false;

  constructor(context: CircuitContext, caller: Leg, host: Leg, limits: CircuitLimits) {
    this.#context = context;
    this.#sockets = [caller.socket, host.socket];
    this.#toHost = new Flow('toHost', caller, host, this);
    this.#toCaller = new Flow('toCaller', host, caller, this);
    this.#bytesLeft = limits.maxBytes;
    this.#isForwarded = limits.isForwarded === true;
    this.#callerLingerMs = caller.lingerMs;
    this.#startedMs = this.#lastActiveMs = context.clock.monotonicMs();
    this.#deadline = context.clock.after(limits.maxDurationMs, () => this.end('duration-limit'));
  }

  start(caller: Leg, host: Leg): void {
    this.#context.openLegs += this.#sockets.length;
    for (const socket of this.#sockets) socket.on('close', () => this.#legClosed());
    this.#toCaller.start(host.early);
    this.#toHost.start(caller.early);
  }

  get buffers(): BufferLimit {
    return this.#context.buffers;
  }

  get heldBytes(): number {
    return this.#toHost.heldBytes + this.#toCaller.heldBytes;
  }

  pace(bytes: number): number {
    return this.#context.shaper.take(this, bytes);
  }

  /** Splits the shaper's grant: each direction gets half, and whatever the other does not need. */
  release(bytes: number): void {
    const share = Math.max(Math.floor(bytes / 2), bytes - this.#toCaller.heldBytes);
    const toHost = Math.min(this.#toHost.heldBytes, share);
    this.#toHost.release(toHost);
    this.#toCaller.release(bytes - toHost);
    if (this.#broken && this.heldBytes === 0) this.end('error');
  }

  account(): void {
    this.#toHost.account();
    this.#toCaller.account();
  }

  admit(direction: Direction, bytes: number): number {
    const { budget, traffic } = this.#context;
    // Bytes from the daemon that holds the reservation have already passed its meter.
    const isMeteredRemotely = this.#isForwarded && direction === 'toCaller';
    const ownLimit = isMeteredRemotely ? bytes : Math.max(0, this.#bytesLeft);
    const allowed = Math.min(bytes, ownLimit, budget.leftBytes);
    budget.spend(allowed);
    this.#bytesLeft -= allowed;
    traffic[direction] += allowed;
    return allowed;
  }

  progressed(): void {
    this.#active = true;
    const awaitsLastBytes = this.#isForwarded && !this.#toCaller.isFinished;
    if (this.#bytesLeft <= 0 && !awaitsLastBytes) this.end('byte-limit');
    if (this.#context.budget.leftBytes === 0) this.#context.budgetSpent();
  }

  /** Time since the last byte. Activity is sampled, so this may be low by one check interval. */
  idleMs(nowMs: number): number {
    // Waiting for the shaper is not idleness.
    if (this.#active || this.heldBytes > 0) this.#lastActiveMs = nowMs;
    this.#active = false;
    return nowMs - this.#lastActiveMs;
  }

  end(reason: CircuitEnd): void {
    if (this.#ended) return;
    this.#ended = true;
    const { clock, shaper } = this.#context;
    shaper.forget(this);
    this.#deadline.cancel();
    this.#toHost.stop();
    this.#toCaller.stop();
    const [caller, host] = this.#sockets;
    closeAfterFlush(caller, clock, this.#callerLingerMs);
    closeAfterFlush(host, clock);
    this.#context.ended(this, reason, clock.monotonicMs() - this.#startedMs);
  }

  /** If one leg closes cleanly, the other may take as long as it needs to flush. */
  #legClosed(): void {
    this.#context.openLegs--;
    const closed = this.#sockets.filter((socket) => socket.destroyed);
    for (const socket of closed) this.buffers.hold(socket, 0);
    const hasFailed = closed.some((socket) => !socket.readableEnded || !socket.writableFinished);
    if (hasFailed) {
      this.#broken = true;
      this.#toHost.salvage();
      this.#toCaller.salvage();
      if (this.heldBytes === 0) this.end('error');
    } else if (closed.length === this.#sockets.length) {
      this.end('remote-closed');
    }
  }
}
