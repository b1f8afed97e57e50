import { EventEmitter } from 'node:events';
import type { Directory } from '../directory/directory.js';
import { DIRECTORY_TABLES } from '../directory/room.js';
import type { Address } from '../net/address.js';
import type { Relay } from '../relay/relay.js';
import type { Clock } from '../util/clock.js';
import { zeroes } from '../util/counts.js';
import type { Logger } from '../util/log.js';
import { RateLimitedLog } from '../util/rate-limited-log.js';
import { CIRCUIT_ENDS, NAT_PAIRS, REFUSALS, REQUEST_TYPES } from '../wire/reasons.js';
import type { Refusal, RequestType } from '../wire/reasons.js';

interface ActivityEvents {
  /** A request from this address has cost these bytes of the budget. */
  charged: [address: Address, bytes: number];
}

/** Counts and logs what peers cause. Only `debug` lines name an address. */
export class Activity extends EventEmitter<ActivityEvents> {
  readonly servedByType = zeroes(REQUEST_TYPES);
  readonly refusedByType = zeroes(REQUEST_TYPES);
  readonly refusals = zeroes(REFUSALS);
  readonly circuitEnds = zeroes(CIRCUIT_ENDS);
  readonly punches = zeroes(NAT_PAIRS);
  /** By table. A service adds its own tables when it starts. */
  readonly displacements: Record<string, number> = zeroes([
    'connections',
    'buffers',
    ...DIRECTORY_TABLES,
  ]);
  readonly #log: Logger;
  readonly #rateLimited: RateLimitedLog;

  constructor(clock: Clock, log: Logger, directory: Directory, relay: Relay) {
    super();
    this.#log = log;
    this.#rateLimited = new RateLimitedLog(clock, log);
    directory.on('displaced', (table) => this.displaced(table));
    relay.on('punchSignalled', (pair) => this.punches[directory.natPair(pair)]++);
    relay.on('circuitOpened', () => this.servedByType.connect++);
    relay.on('circuitEnded', (reason, durationMs) => {
      this.circuitEnds[reason]++;
      this.#rateLimited.write('info', 'circuit ended', reason);
      log.debug({ reason, durationMs: Math.round(durationMs) }, 'circuit');
    });
  }

  refused(reason: Refusal, ip: string, type?: RequestType): void {
    this.refusals[reason]++;
    if (type) this.refusedByType[type]++;
    this.#rateLimited.write('info', 'refused', reason);
    this.#log.debug({ reason, ip, type }, 'refusal');
  }

  displaced(table: string): void {
    this.displacements[table] = (this.displacements[table] ?? 0) + 1;
    this.#rateLimited.write('info', 'displaced', table);
  }

  /** Reports a fault that is not the peer's doing. */
  failed(what: string, error: unknown): void {
    this.#rateLimited.write('error', 'failed', what, { err: error });
  }

  stop(): void {
    this.#rateLimited.flush();
  }
}
