import type { AddressRow, CircuitRow, WorldRow } from '../../admin/protocol.js';
import type { Address } from '../../net/address.js';
import type { CircuitInfo } from '../../relay/interfaces.js';
import { every, type Timer } from '../../util/clock.js';
import { formatUuid, genesisHashOf, networkIdOf, type Namespace } from '../../wire/ids.js';
import type { Core } from '../service.js';
import { Tally } from './tally.js';

const SAMPLE_MS = 1000;
const ADDRESSES_PER_HOUR = 2048;
const WORLDS_PER_HOUR = 256;
const KEYS_PER_WORLD = 16;

const mostFirst = (a: { bytes: number }, b: { bytes: number }): number => b.bytes - a.bytes;

/** A circuit's bytes count for both of its ends, or once if they share an address. */
const addressesOf = ({ caller, host }: CircuitInfo): Address[] =>
  caller.address === host.address ? [caller.address] : [caller.address, host.address];

/** Totals traffic by address and world. It samples circuits each second, to add no work for each relayed chunk. */
export class Traffic {
  readonly #core: Core;
  readonly #byAddress: Tally<Address>;
  readonly #byWorld: Tally<Namespace>;
  readonly #denied: Tally<Namespace>;
  /** By a namespace, a space and a key. */
  readonly #deniedKeys: Tally<string>;
  readonly #counted = new WeakMap<CircuitInfo, number>();
  readonly #samples: Timer;

  constructor(core: Core) {
    const { clock, activity, directory, relay } = core;
    this.#core = core;
    this.#byAddress = new Tally(clock, ADDRESSES_PER_HOUR);
    this.#byWorld = new Tally(clock, WORLDS_PER_HOUR);
    this.#denied = new Tally(clock, WORLDS_PER_HOUR);
    activity.on('charged', (address, bytes) => this.#byAddress.add(address, bytes));
    this.#deniedKeys = new Tally(clock, WORLDS_PER_HOUR);
    directory.on('denied', (namespace, key) => {
      this.#denied.add(namespace, 1);
      if (key) this.#deniedKeys.add(`${namespace} ${key}`, 1);
    });
    relay.on('circuitEnded', (_reason, _durationMs, circuit) => this.#count(circuit));
    this.#samples = every(clock, SAMPLE_MS, () => {
      this.#sample();
      for (const tally of [this.#byAddress, this.#byWorld, this.#denied, this.#deniedKeys])
        tally.tick();
    });
  }

  addresses(): AddressRow[] {
    const open = new Map<Address, number>();
    for (const address of this.#sample().flatMap(addressesOf))
      open.set(address, (open.get(address) ?? 0) + 1);
    const bytes = this.#byAddress.totals();
    const connections = this.#core.server.connectionsByAddress;
    return [...new Set([...bytes.keys(), ...open.keys(), ...connections.keys()])]
      .map((address) => ({
        address,
        bytes: bytes.get(address) ?? 0,
        bytesPerSecond: this.#byAddress.perSecond(address),
        circuits: open.get(address) ?? 0,
        connections: connections.get(address) ?? 0,
        records: this.#core.directory.recordsHeldBy(address),
      }))
      .sort(mostFirst);
  }

  circuits(): CircuitRow[] {
    const nowMs = this.#core.clock.monotonicMs();
    return this.#core.relay.circuits
      .all()
      .map(({ id, caller, host, bytes, startedMs, namespace }) => ({
        id,
        caller: caller.ip ?? caller.address,
        host: host.ip ?? host.address,
        callerTransport: caller.transport ?? null,
        hostTransport: host.transport ?? null,
        bytes,
        ageSeconds: Math.floor((nowMs - startedMs) / 1000),
        networkId: formatUuid(networkIdOf(namespace)),
      }))
      .sort(mostFirst);
  }

  worlds(): WorldRow[] {
    const open = this.#sample().map(({ namespace }) => namespace);
    const reserved = this.#core.relay.reservations.all().map(({ namespace }) => namespace);
    const records = this.#core.directory.recordsByWorld();
    const [bytes, denied] = [this.#byWorld.totals(), this.#denied.totals()];
    const keys = new Map<Namespace, string[]>();
    for (const entry of this.#deniedKeys.totals().keys()) {
      const [namespace, key] = entry.split(' ') as [Namespace, string];
      keys.set(namespace, [...(keys.get(namespace) ?? []), key].slice(-KEYS_PER_WORLD));
    }
    return [
      ...new Set([
        ...keys.keys(),
        ...records.keys(),
        ...bytes.keys(),
        ...denied.keys(),
        ...open,
        ...reserved,
      ]),
    ]
      .map((namespace) => ({
        networkId: formatUuid(networkIdOf(namespace)),
        genesisHash: genesisHashOf(namespace).toString('hex'),
        records: records.get(namespace) ?? 0,
        bytes: bytes.get(namespace) ?? 0,
        deniedRequests: denied.get(namespace) ?? 0,
        deniedKeys: keys.get(namespace) ?? [],
      }))
      .sort(
        (a, b) => mostFirst(a, b) || b.records - a.records || b.deniedRequests - a.deniedRequests,
      );
  }

  stop(): void {
    this.#samples.cancel();
  }

  /** Counts what the open circuits have carried, and returns them. */
  #sample(): CircuitInfo[] {
    const circuits = this.#core.relay.circuits.all();
    for (const circuit of circuits) this.#count(circuit);
    return circuits;
  }

  #count(circuit: CircuitInfo): void {
    const bytes = circuit.bytes - (this.#counted.get(circuit) ?? 0);
    if (bytes === 0) return;
    this.#counted.set(circuit, circuit.bytes);
    this.#byWorld.add(circuit.namespace, bytes);
    for (const address of addressesOf(circuit)) this.#byAddress.add(address, bytes);
  }
}
