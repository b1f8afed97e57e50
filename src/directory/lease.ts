import type { Address } from '../net/address.js';
import type { ShareKey } from '../net/shares.js';
import type { Scheduled } from '../util/deadlines.js';
import { fitDirectory } from '../util/memory-limit.js';
import type { Namespace, NodeId } from '../wire/ids.js';
import type { Binding } from './bindings.js';
import type { Nat } from './nat.js';
import type { PageOrder } from './page-order.js';

export interface World {
  readonly namespace: Namespace;
  /** The address of the world's first record. */
  readonly opener: ShareKey;
  readonly byId: Map<NodeId, Lease>;
  readonly order: PageOrder<Lease>;
  /** How many of its records are from addresses, other than the opener, with at most `LIGHT_USE` records. */
  lightRecords: number;
}

/** What is stored of a registration. */
export interface LeaseData {
  /**
   * The signed record, encoded for a page, one character per byte. A string costs a third of
   * what a small Buffer does, and cannot pin the buffer that it was read into.
   */
  element: string;
  issuedAtMs: number;
  /** Wall time, at the daemon that admitted it. */
  admittedAtMs: number;
  address: Address;
  nat: Nat;
}

export interface Lease extends LeaseData, Scheduled {
  readonly id: NodeId;
  readonly world: World;
  readonly binding: Binding;
  /** Its index among all the leases of its address. */
  shareIndex: number;
}

/** A record's bytes beyond this size count as excess. A Java peer's record takes about 330 in a page. */
const RECORD_ALLOWANCE_BYTES = 448;
/** The limit on all records' excess bytes together. Without it they could take 800 MiB. */
export const MAX_EXCESS_BYTES = fitDirectory(32 * 1024 * 1024);

export const excessBytesOf = (element = ''): number =>
  Math.max(0, element.length - RECORD_ALLOWANCE_BYTES);
