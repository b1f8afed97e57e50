import type { AdminReply, AdminRequest, Kicked, Results, Verb } from '../../admin/protocol.js';
import { RangeSet, canonicalRange, firstIpOf } from '../../net/ranges.js';
import { parseFlag } from '../../settings/load.js';
import * as units from '../../settings/units.js';
import { DAY_MS } from '../../util/clock.js';
import { messageOf } from '../../util/errors.js';
import type { Host } from '../service.js';
import { banOf } from './ban-file.js';
import { MAX_BANS, type Bans } from './bans.js';
import { isIn, removeBanned } from './removal.js';
import type { Traffic } from './traffic.js';

const LONGEST_BAN_MS = 3650 * DAY_MS;

type Handlers = { [V in Verb]: (request: AdminRequest) => Results[V] | Promise<Results[V]> };

function rangeOf({ target = '' }: AdminRequest): string {
  const range = canonicalRange(target.trim());
  if (range) return range;
  throw new Error(
    `${JSON.stringify(target)} is not an IP address, or a range such as 192.0.2.0/24`,
  );
}

/** Runs the `admin` subcommands. A handler refuses by throwing, and never logs an address. */
export class Verbs {
  readonly #host: Host;
  readonly #bans: Bans;
  readonly #handlers: Handlers;

  constructor(host: Host, bans: Bans, traffic: Traffic) {
    this.#host = host;
    this.#bans = bans;
    this.#handlers = {
      status: () => this.#status(),
      top: () => traffic.addresses(),
      circuits: () => traffic.circuits(),
      worlds: () => traffic.worlds(),
      kick: (request) => this.#kick(request),
      ban: (request) => this.#ban(request),
      unban: (request) => this.#unban(request),
      bans: () => bans.all(),
      pause: () => this.#setPaused(true),
      resume: () => this.#setPaused(false),
      reload: () => this.#reload(),
      budget: (request) => this.#budget(request),
    };
  }

  async answer(text: string): Promise<AdminReply> {
    try {
      const request = JSON.parse(text) as AdminRequest;
      if (!Object.hasOwn(this.#handlers, request.verb))
        throw new Error('this daemon has no such verb');
      if (this.#host.server.listeners.addresses.length === 0)
        throw new Error('the daemon is still starting');
      return { result: await this.#handlers[request.verb](request) };
    } catch (error) {
      return { error: messageOf(error) };
    }
  }

  #status(): Results['status'] {
    const status = this.#host.status();
    const { state, version, nodeId, uptimeSeconds, listening, routes, counts, budget } = status;
    const problems = status.problems.map(({ code, text, cause, cure }) => ({
      code,
      text,
      cause,
      cure,
    }));
    const { stopping, commit, routeUses, transports, bans, pool } = status;
    return {
      state,
      stopping,
      version,
      commit,
      nodeId,
      uptimeSeconds,
      listening,
      routes,
      routeUses,
      counts,
      transports,
      budget,
      bans,
      pool,
      problems,
    };
  }

  async #kick(request: AdminRequest): Promise<Kicked> {
    const target = request.target?.trim() ?? '';
    const isId = /^\d+$/.test(target);
    const kicked = isId
      ? {
          circuits: await this.#host.relay.circuits.kick(({ id }) => id === Number(target)),
          connections: 0,
        }
      : await this.#kickRange(rangeOf(request));
    if (kicked.circuits + kicked.connections === 0)
      throw new Error(
        isId ? `no open circuit has the id ${target}` : `${target} has no circuit or connection`,
      );
    this.#host.log.info(kicked, 'kicked by the operator');
    return kicked;
  }

  #kickRange(range: string): Promise<Kicked> {
    const ranges = new RangeSet([range]);
    return this.#host.server.kick((party) => isIn(ranges, party));
  }

  async #ban(request: AdminRequest): Promise<Results['ban']> {
    const { clock, log } = this.#host;
    const range = rangeOf(request);
    const lengthMs =
      request.for === undefined
        ? Infinity
        : 1000 * parseFlag('--for', units.seconds(1), request.for);
    if (lengthMs > LONGEST_BAN_MS && lengthMs < Infinity)
      throw new Error('--for must be 3650d at most; leave it out to ban for good');
    if (this.#bans.size >= MAX_BANS && !this.#bans.has(range))
      throw new Error(`there are ${MAX_BANS} bans already; use wider ranges, or denied_addresses`);
    const untilMs = clock.wallMs() + lengthMs;
    this.#bans.set(range, untilMs);
    const saving = this.#bans.save();
    const removed = await removeBanned(this.#host, new RangeSet([range]));
    log.info(removed, 'banned by the operator');
    await requireSaved(saving);
    return { ...banOf(range, untilMs), ...removed };
  }

  async #unban(request: AdminRequest): Promise<Results['unban']> {
    const range = rangeOf(request);
    if (!this.#bans.has(range))
      throw new Error(`there is no ban of exactly ${range}; see "admin bans"`);
    this.#bans.delete(range);
    this.#host.log.info('unbanned by the operator');
    await requireSaved(this.#bans.save());
    return { range, isStillDenied: !this.#host.server.access.allows(firstIpOf(range)) };
  }

  async #reload(): Promise<Results['reload']> {
    const report = this.#host.reloadSettings();
    await this.#host.server.reloaded;
    return report;
  }

  #setPaused(paused: boolean): Results['pause'] {
    const { relay } = this.#host;
    if (relay.state === 'draining') throw new Error('the daemon is stopping');
    this.#host.setPaused(paused);
    return { state: relay.state };
  }

  async #budget({ used }: AdminRequest): Promise<Results['budget']> {
    if (used !== undefined) {
      const usedBytes = parseFlag('--used', units.bytes(0, 1e15), used);
      if (/^\s*[1-9]\d{0,2}\s*$/.test(used))
        throw new Error(`--used ${usedBytes} is only ${usedBytes} bytes: add a unit, as in 120GB`);
      const before = this.#host.relay.budget.usedBytes;
      this.#host.log.info({ before, usedBytes }, 'the count is set by the operator');
      await requireSaved(this.#host.setUsedBytes(usedBytes));
    }
    return this.#host.status().budget;
  }
}

async function requireSaved(saving: Promise<string | undefined>): Promise<void> {
  const cause = await saving;
  if (cause)
    throw new Error(`it holds for now, but a restart would undo it, since saving fails: ${cause}`);
}
