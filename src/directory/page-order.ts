import { LIGHT_USE, Shares, type ShareKey } from '../net/shares.js';
import { SortedList } from '../util/sorted-list.js';

interface Item {
  readonly id: string;
}

/**
 * Orders a world's records in rounds: each address's lowest id, then each one's second lowest, and so
 * on. So no address can crowd the others off the first page, which is all that Java peers read.
 */
export class PageOrder<T extends Item> {
  readonly shares = new Shares(() => new SortedList<T>());
  /**
   * The first `LIGHT_USE` rounds, each in order of id. Few addresses have more records than that, so
   * later rounds are computed on demand. This bounds the cost of adding or deleting a record.
   */
  readonly #rounds: SortedList<T>[] = [];

  add(key: ShareKey, item: T): void {
    const own = this.shares.add(key, 1).items;
    own.add(item);
    // The address's higher ids each move one round later.
    for (let round = own.rankOf(item.id); round < Math.min(own.size, LIGHT_USE); round++) {
      this.#replace(round, own.at(round + 1), own.at(round));
    }
  }

  delete(key: ShareKey, item: T): void {
    const own = this.shares.add(key, -1).items;
    for (let round = own.rankOf(item.id); round < Math.min(own.size, LIGHT_USE); round++) {
      this.#replace(round, own.at(round), own.at(round + 1));
    }
    own.delete(item);
    if (this.#rounds.at(-1)?.size === 0) this.#rounds.pop();
  }

  slice(offset: number, count: number): T[] {
    let items: T[] = [];
    for (const round of this.#rounds) {
      if (offset < round.size) items = items.concat(round.slice(offset, count - items.length));
      if (items.length === count) return items;
      offset = Math.max(0, offset - round.size);
    }
    return items.concat(this.#sliceLateRounds(offset, count - items.length));
  }

  #replace(round: number, old: T | undefined, item: T | undefined): void {
    const list = (this.#rounds[round] ??= new SortedList());
    if (old) list.delete(old);
    if (item) list.add(item);
  }

  #sliceLateRounds(offset: number, count: number): T[] {
    const lists = this.shares.heavy().map(({ items }) => items);
    lists.sort((a, b) => b.size - a.size);
    const items: T[] = [];
    let round = LIGHT_USE;
    for (let shortest = lists.at(-1); shortest && items.length < count; shortest = lists.at(-1)) {
      // Until the shortest list runs out, every round has one item from each list.
      const skipped = Math.min(shortest.size - round, Math.floor(offset / lists.length));
      round += skipped;
      offset -= skipped * lists.length;
      if (round === shortest.size) {
        lists.pop();
        continue;
      }
      const members = lists.flatMap((list) => list.at(round) ?? []);
      members.sort((a, b) => (a.id < b.id ? -1 : 1));
      items.push(...members.slice(offset, offset + count - items.length));
      offset = 0;
      round++;
    }
    return items;
  }
}
