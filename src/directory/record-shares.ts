import { LIGHT_USE, Shares, shareKeyOf, type ShareKey } from '../net/shares.js';
import { excessBytesOf, type Lease, type World } from './lease.js';

/** Tracks how many records, large records and namespaces each address holds. */
export class RecordShares {
  readonly records = new Shares<Lease[]>(() => []);
  readonly largeRecords = new Shares(() => new Set<Lease>());
  /** A namespace counts against the address that opened it, but only while its `lightRecords` is 0. */
  readonly namespaces = new Shares(() => new Set<World>());

  addWorld(world: World): void {
    this.namespaces.add(world.opener, 1).items.add(world);
  }

  deleteWorld(world: World): void {
    this.namespaces.add(world.opener, -1).items.delete(world);
  }

  add(lease: Lease): void {
    const key = shareKeyOf(lease.address);
    const share = this.records.add(key, 1);
    if (share.amount <= LIGHT_USE) this.#countAsLight(key, [lease], 1);
    else if (share.amount === LIGHT_USE + 1) this.#countAsLight(key, share.items, -1);
    lease.shareIndex = share.items.length;
    // `push` would allocate spare capacity, and most addresses never get a second record.
    if (lease.shareIndex === 0) share.items = [lease];
    else share.items.push(lease);
    if (excessBytesOf(lease.element) > 0) this.largeRecords.add(key, 1).items.add(lease);
  }

  delete(lease: Lease): void {
    const key = shareKeyOf(lease.address);
    const { amount, items } = this.records.add(key, -1);
    const last = items.pop();
    if (last && last !== lease) {
      items[lease.shareIndex] = last;
      last.shareIndex = lease.shareIndex;
    }
    if (amount < LIGHT_USE) this.#countAsLight(key, [lease], -1);
    else if (amount === LIGHT_USE) this.#countAsLight(key, items, 1);
    if (excessBytesOf(lease.element) > 0) this.largeRecords.add(key, -1).items.delete(lease);
  }

  #countAsLight(key: ShareKey, leases: readonly Lease[], change: 1 | -1): void {
    for (const { world } of leases) {
      if (world.opener === key) continue;
      if (world.lightRecords === 0) this.deleteWorld(world);
      world.lightRecords += change;
      if (world.lightRecords === 0) this.addWorld(world);
    }
  }
}
