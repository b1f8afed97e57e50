// A tunnel's links, and the memory and descriptors that they share. When either runs short,
// an absent peer pays first, and then the one that holds the most.
import { StreamError } from '../client/index.js';
import { READ_BYTES } from '../net/transport/conn.js';
import { every, type Clock } from '../util/clock.js';
import type { Link } from './events.js';
import { EVERYONE } from './guests.js';

/** A link without connections is given up if it has no path at three of these checks in a row. */
const IDLE_CHECK_MS = 60_000;
/** With Node itself, and garbage that is not yet collected, this keeps the process under 400 MiB. */
const MAX_HELD_BYTES = 144 * 1024 * 1024;
const CHECK_EVERY_BYTES = 8 * 1024 * 1024;
const MAX_LINKS = 256;
/** The most paths that a stream has at once. */
const DESCRIPTORS_PER_LINK = 4;

const isAbsent = ({ stream }: Link): boolean => stream.route === undefined;
const heldBy = ({ stream, multiplexer }: Link): number => stream.heldBytes + multiplexer.heldBytes;
const descriptorsOf = ({ multiplexer }: Link): number => DESCRIPTORS_PER_LINK + multiplexer.sockets;

export class Links {
  readonly all = new Set<Link>();
  readonly #clock: Clock;
  readonly #maxDescriptors: number;
  #uncheckedBytes = 0;

  constructor(clock: Clock, maxDescriptors = Infinity) {
    this.#clock = clock;
    this.#maxDescriptors = maxDescriptors;
  }

  add(link: Link): void {
    const { stream, multiplexer } = link;
    let idleChecks = 0;
    const checks = every(this.#clock, IDLE_CHECK_MS, () => {
      idleChecks = isAbsent(link) && multiplexer.sockets === 0 ? idleChecks + 1 : 0;
      if (idleChecks === 3) this.#drop(link, new StreamError('no-path'));
    });
    this.all.add(link);
    multiplexer.on('held', (bytes) => this.#grew(bytes));
    stream.on('held', () => this.#grew(READ_BYTES));
    stream.on('close', () => {
      checks.cancel();
      this.all.delete(link);
    });
  }

  /** Returns whether `guest` may add one more link, after making room if need be. */
  admitLink(guest?: string): boolean {
    if (this.all.size >= MAX_LINKS) {
      const links = [...this.all];
      const countOf = (name?: string): number => links.filter((link) => link.guest === name).length;
      const counts = new Map(links.map((link) => [link.guest, countOf(link.guest)]));
      const most = Math.max(...counts.values());
      const heaviest = links.findLast((link) => counts.get(link.guest) === most);
      const payer = links.find(isAbsent) ?? (most > countOf(guest) + 1 ? heaviest : undefined);
      if (payer) this.#drop(payer, new Error('its place was needed'));
    }
    return this.all.size < MAX_LINKS && this.#freeDescriptors(DESCRIPTORS_PER_LINK, guest);
  }

  /** Returns whether `link` may open one more connection, after making room if need be. */
  admitConnection(link: Link): boolean {
    return this.#freeDescriptors(1, link);
  }

  /** `asker` is the link that needs them, or the name of the guest who wants a new link. */
  #freeDescriptors(needed: number, asker?: Link | string): boolean {
    for (;;) {
      const links = [...this.all];
      const used = links.reduce((sum, link) => sum + descriptorsOf(link), 0);
      if (used + needed <= this.#maxDescriptors) return true;
      const payer = payerAmong(links, descriptorsOf);
      if (!payer) return false;
      const lead = leadOver(asker, payer, links) - needed;
      const hasIdleLinkToSpare = payer.multiplexer.sockets === 0 && lead >= DESCRIPTORS_PER_LINK;
      if (payer !== asker && (isAbsent(payer) || hasIdleLinkToSpare)) {
        this.#drop(payer, new Error('its descriptors were needed'));
        continue;
      }
      // Resetting a connection whose dial is under way would free nothing.
      const newest = payer.multiplexer.substreams.findLast(({ isAttached }) => isAttached);
      if (!newest || lead <= 1) return false;
      newest.reset(true);
    }
  }

  /** This runs at once, because a single event loop iteration can read hundreds of megabytes. */
  #grew(bytes: number): void {
    this.#uncheckedBytes += bytes;
    if (this.#uncheckedBytes < CHECK_EVERY_BYTES) return;
    this.#uncheckedBytes = 0;
    const held = new Map([...this.all].map((link) => [link, heldBy(link)]));
    for (;;) {
      const excessBytes = [...held.values()].reduce((sum, each) => sum + each, -MAX_HELD_BYTES);
      const payer = payerAmong([...held.keys()], (link) => held.get(link) ?? 0);
      if (excessBytes <= 0 || !payer) return;
      this.#relieve(payer, Math.min(excessBytes, (held.get(payer) ?? 0) / 8));
      if (this.all.has(payer)) held.set(payer, heldBy(payer));
      else held.delete(payer);
    }
  }

  /** Resets its largest connections, or drops the link if most of what it holds is not theirs. */
  #relieve(link: Link, wantedBytes: number): void {
    const connections = link.multiplexer.substreams.sort((a, b) => b.heldBytes - a.heldBytes);
    const theirBytes = connections.reduce((sum, { heldBytes }) => sum + heldBytes, 0);
    if (isAbsent(link) || 2 * theirBytes < heldBy(link)) {
      this.#drop(link, new Error('it held too much memory'));
      return;
    }
    let freedBytes = 0;
    for (const connection of connections) {
      if (freedBytes >= wantedBytes) return;
      freedBytes += connection.heldBytes;
      connection.reset(true);
    }
  }

  #drop(link: Link, cause: Error): void {
    this.all.delete(link);
    link.stream.destroy(cause);
    link.multiplexer.resetAll();
  }
}

/** A guest's links count together. */
const guestOf = (link: Link): Link | string => link.guest ?? link;

/** How many more descriptors `payer` holds than `asker`. The people who share `everyone` are compared link by link. */
function leadOver(asker: Link | string | undefined, payer: Link, links: readonly Link[]): number {
  const guest = typeof asker === 'object' ? guestOf(asker) : (asker ?? '');
  if (guest === EVERYONE && payer.guest === EVERYONE)
    return descriptorsOf(payer) - (typeof asker === 'object' ? descriptorsOf(asker) : 0);
  const totals = totalsByGuest(links, descriptorsOf);
  return (totals.get(guestOf(payer)) ?? 0) - (totals.get(guest) ?? 0);
}

function totalsByGuest(links: readonly Link[], amountOf: (link: Link) => number) {
  const totals = new Map<Link | string, number>();
  for (const link of links)
    totals.set(guestOf(link), (totals.get(guestOf(link)) ?? 0) + amountOf(link));
  return totals;
}

function payerAmong(links: readonly Link[], amountOf: (link: Link) => number): Link | undefined {
  const candidates = links.some(isAbsent) ? links.filter(isAbsent) : links;
  const totals = totalsByGuest(candidates, amountOf);
  const totalOf = (link: Link): number => totals.get(guestOf(link)) ?? 0;
  return candidates.toSorted((a, b) => totalOf(b) - totalOf(a) || amountOf(b) - amountOf(a))[0];
}
