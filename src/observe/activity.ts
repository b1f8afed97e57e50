import { EventEmitter } from 'node:events';
import type { Clock } from '../base/clock.js';
import { CIRCUIT_ENDS, NAT_PAIRS, REFUSALS, REQUEST_TYPES } from '../base/reasons.js';
import type { CircuitEnd, NatPair, Refusal, RequestType } from '../base/reasons.js';
import type { RelayReporter } from '../relay/ports.js';
import type { ServerReporter } from '../server/ports.js';
import type { Pair } from '../wire/message-types.js';
import { FoldingLog } from './folding.js';
import type { Logger } from './log.js';

export const zeroes = <K extends string>(keys: readonly K[]): Record<K, number> =>
  Object.fromEntries(keys.map((key) => [key, 0])) as Record<K, number>;

export const total = (counts: Readonly<Record<string, number>>): number =>
  Object.values(counts).reduce((sum, count) => sum + count, 0);

interface Events {
  punch: [pair: Pair, natPair: NatPair];
  circuitOpened: [pair: Pair];
  circuitEnded: [durationMs: number];
}

/** Counts and logs what peers cause. Only `debug` lines name an address. */
export class Activity extends EventEmitter<Events> implements ServerReporter, RelayReporter {
  readonly servedByType = zeroes(REQUEST_TYPES);
  readonly refusedByType = zeroes(REQUEST_TYPES);
  readonly refusals = zeroes(REFUSALS);
  readonly circuitEnds = zeroes(CIRCUIT_ENDS);
  readonly punches = zeroes(NAT_PAIRS);
  readonly #natPairOf: (pair: Pair) => NatPair;
  readonly #log: Logger;
  readonly #folded: FoldingLog;

  constructor(clock: Clock, log: Logger, natPairOf: (pair: Pair) => NatPair) {
    super();
    this.#natPairOf = natPairOf;
    this.#log = log;
    this.#folded = new FoldingLog(clock, log);
  }

  served(type: RequestType): void {
    this.servedByType[type]++;
  }

  refused(reason: Refusal, ip: string, type?: RequestType): void {
    this.refusals[reason]++;
    if (type) this.refusedByType[type]++;
    this.#folded.note('info', 'refused', reason);
    this.#log.debug({ reason, ip, type }, 'refusal');
  }

  failed(what: string, error: unknown): void {
    this.#folded.note('error', 'failed', what, { err: error });
  }

  punchSignalled(pair: Pair): void {
    const natPair = this.#natPairOf(pair);
    this.punches[natPair]++;
    this.emit('punch', pair, natPair);
  }

  circuitOpened(pair: Pair): void {
    this.served('connect');
    this.emit('circuitOpened', pair);
  }

  circuitEnded(reason: CircuitEnd, durationMs: number): void {
    this.circuitEnds[reason]++;
    this.emit('circuitEnded', durationMs);
    this.#folded.note('info', 'circuit ended', reason);
    this.#log.debug({ reason, durationMs: Math.round(durationMs) }, 'circuit');
  }

  /** Writes the counts that are still folded. */
  flush(): void {
    this.#folded.flush();
  }
}
