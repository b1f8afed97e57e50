import type { SocketAccount } from '../net/memory/account.js';
import { READ_BYTES } from '../net/transport/conn.js';
import type { Clock, Timer } from '../util/clock.js';
import type { Namespace } from '../wire/ids.js';
import type { CircuitEnd } from '../wire/reasons.js';
import type { Budget } from './budget.js';
import { Flow, type Direction, type Meter } from './flow.js';
import type { CircuitInfo, CircuitLimits, Leg, Party } from './interfaces.js';
import type { RelaySettings } from './settings.js';
import { Shaper } from './shaper.js';

/** A circuit idle for this long, or a quarter of the idle timeout, has its kernel queues sampled. */
const QUIET_MS = 2000;

/** What all circuits share. */
export interface CircuitContext {
  readonly clock: Clock;
  readonly settings: RelaySettings;
  /** Bytes relayed since the start. */
  readonly traffic: Record<Direction, number>;
  readonly budget: Budget;
  readonly shaper: Shaper;
  readonly billedWeight: number;
  /** How many sockets of live or ended circuits are not closed yet. */
  openLegs: number;
  lastId: number;
  ended(circuit: Circuit, reason: CircuitEnd): void;
}

/** Pipes two legs together, until a limit or a peer ends the circuit. */
export class Circuit implements Meter, CircuitInfo {
  readonly id: number;
  readonly namespace: Namespace;
  readonly caller: Party;
  readonly host: Party;
  readonly startedMs: number;
  bytes = 0;
  readonly sharedShaper: Shaper;
  readonly #context: CircuitContext;
  readonly #legs: readonly [caller: SocketAccount, host: SocketAccount];
  readonly #toHost: Flow;
  readonly #toCaller: Flow;
  readonly #deadline: Timer;
  readonly #isForwarded: boolean;
  readonly #callerLingerMs: number | undefined;
  #ownShaper: Shaper | undefined;
  #bytesLeft: number;
  #idleMs = 0;
  /** True if a chunk has moved since the last tick. A flag is cheaper than reading the clock each time. */
  #active = true;
  /** One leg has failed. The circuit lasts until the shaper has released what was read from it. */
  #broken = false;
  #ended = false;

  constructor(
    context: CircuitContext,
    namespace: Namespace,
    caller: Leg,
    host: Leg,
    limits: CircuitLimits,
  ) {
    this.id = ++context.lastId;
    this.namespace = namespace;
    this.caller = caller.party;
    this.host = host.party;
    this.#context = context;
    this.sharedShaper = context.shaper;
    this.#legs = [caller.account, host.account];
    this.#toHost = new Flow('toHost', caller.account, host.account, this);
    this.#toCaller = new Flow('toCaller', host.account, caller.account, this);
    this.#bytesLeft = limits.maxBytes;
    this.#isForwarded = limits.isForwarded === true;
    this.#callerLingerMs = caller.lingerMs;
    this.startedMs = context.clock.monotonicMs();
    this.#deadline = context.clock.after(limits.maxDurationMs, () => this.end('duration-limit'));
  }

  start(caller: Leg, host: Leg): void {
    const closed = (): void => this.#legClosed();
    this.#context.openLegs += this.#legs.length;
    for (const { stream } of this.#legs) stream.on('close', closed);
    this.#toCaller.start(host.early);
    this.#toHost.start(caller.early);
  }

  get ownShaper(): Shaper | undefined {
    const { clock, settings } = this.#context;
    if (settings.circuit_bytes_per_second > 0) {
      this.#ownShaper ??= new Shaper(clock, () => settings.circuit_bytes_per_second || Infinity);
    }
    return this.#ownShaper;
  }

  get billedWeight(): number {
    return this.#context.billedWeight;
  }

  get #isHolding(): boolean {
    return this.#toHost.heldBytes + this.#toCaller.heldBytes > 0;
  }

  get #awaitsLastBytes(): boolean {
    return this.#isHolding || (this.#isForwarded && !this.#toCaller.isFinished);
  }

  /** The read that passes the byte limit is allowed whole: a Java peer silently loses half a message. */
  admitRead(direction: Direction, bytes: number): number {
    const ownLimit = this.#bytesLeft > 0 ? this.#bytesLeft + READ_BYTES : 0;
    // The daemon that holds the reservation has already applied the limit to the bytes that it sends.
    const isMeteredRemotely = this.#isForwarded && direction === 'toCaller';
    const allowed = isMeteredRemotely ? bytes : Math.min(bytes, ownLimit);
    this.#bytesLeft -= allowed;
    return allowed;
  }

  admitWrite(direction: Direction, bytes: number): number {
    const { budget, traffic } = this.#context;
    const allowed = Math.min(bytes, budget.leftBytes);
    budget.spend(allowed);
    traffic[direction] += allowed;
    this.bytes += allowed;
    return allowed;
  }

  progressed(): void {
    this.#active = true;
    if (this.#bytesLeft <= 0 && !this.#awaitsLastBytes) this.end('byte-limit');
    if (this.#broken && !this.#isHolding) this.end('error');
    if (this.#context.budget.leftBytes === 0) this.end('budget-exhausted');
  }

  /** Records the buffered bytes, and returns the idle time, which grows by `elapsedMs` if nothing moved. */
  tick(elapsedMs: number): number {
    this.#toHost.account();
    this.#toCaller.account();
    // A circuit is also active while it waits for a shaper, or a peer reads what the kernel has queued.
    const isActive = this.#active || this.#isHolding || this.#legs.some((leg) => leg.hasDrained);
    this.#idleMs = isActive ? 0 : this.#idleMs + elapsedMs;
    this.#active = false;
    const quietMs = Math.min(QUIET_MS, 250 * this.#context.settings.circuit_idle_timeout_seconds);
    for (const leg of this.#legs) {
      leg.hasDrained = false;
      leg.isQuiet = this.#idleMs >= quietMs;
    }
    return this.#idleMs;
  }

  end(reason: CircuitEnd): void {
    if (this.#ended) return;
    this.#ended = true;
    this.#deadline.cancel();
    this.#toHost.stop();
    this.#toCaller.stop();
    const [caller, host] = this.#legs;
    caller.close(this.#callerLingerMs);
    host.close();
    this.#context.ended(this, reason);
  }

  /** If one leg closes cleanly, the other may take as long as it needs to flush. */
  #legClosed(): void {
    this.#context.openLegs--;
    const closed = this.#legs.filter(({ stream }) => stream.destroyed);
    const hasFailed = closed.some(
      ({ stream }) => !stream.readableEnded || !stream.writableFinished,
    );
    if (hasFailed) {
      this.#broken = true;
      this.#toHost.salvage();
      this.#toCaller.salvage();
      if (!this.#isHolding) this.end('error');
    } else if (closed.length === this.#legs.length) {
      this.end('remote-closed');
    }
  }
}
