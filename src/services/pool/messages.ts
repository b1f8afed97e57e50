// The messages between members. They travel as JSON, so their field names are part of the format.
import type { DirectoryUpdate } from '../../directory/replica.js';
import type { ShareKey } from '../../net/shares.js';
import type { ReservationInfo } from '../../relay/interfaces.js';
import type { Pair } from '../../wire/message-types.js';
import type { BanState } from '../service.js';

/** Raise it for any change that the last release could not read. */
export const POOL_VERSION = 1;

export interface WaitingCall extends Pick<Pair, 'namespace' | 'target'> {
  /** Unique in the pool. */
  readonly name: string;
  readonly share: ShareKey;
  /** Set when the wait ends: true if the call got a circuit. */
  readonly isBridged?: boolean;
}

/** A `BanState`, with null for Infinity, which JSON lacks. */
interface BanUpdate extends Pick<BanState, 'range' | 'changedMs'> {
  readonly type: 'ban';
  readonly untilMs: number | null;
  readonly keepUntilMs: number | null;
}

/** A member ignores an update whose type it does not know. */
export type Update =
  | DirectoryUpdate
  | BanUpdate
  | { readonly type: 'reading'; readonly legs: readonly string[] }
  | ({ readonly type: 'offered' } & ReservationInfo)
  | ({ readonly type: 'withdrawn'; readonly free: boolean } & ReservationInfo)
  | ({ readonly type: 'waiting'; readonly isWaiting: boolean } & WaitingCall)
  | ({ readonly type: 'punched'; readonly goSignalMs: number; readonly frame?: string } & Pair);

/** What a member says of itself in each broadcast. */
export interface Summary {
  readonly route: string;
  readonly state: 'starting' | 'ready' | 'draining' | 'budget-exhausted';
  /** The combined hash of all buckets of its directory's digest. */
  readonly digest: number;
}

/** Goes to every member, with a sequence number, at least once a second. */
export interface Broadcast extends Summary {
  readonly type: 'news';
  readonly number: number;
  readonly facts: readonly Update[];
}

/** Asks one member for the next page of updates from the last `missedMs`, or of all updates if that is null. */
export interface PullRequest {
  readonly type: 'pull';
  readonly pull: number;
  readonly missedMs: number | null;
  /** If given, the pull is for these buckets of the digest instead. */
  readonly buckets?: readonly number[] | undefined;
}

export interface Page {
  readonly type: 'page';
  readonly pull: number;
  readonly facts: readonly Update[];
  readonly isLast: boolean;
}

export type MessageBody =
  | Broadcast
  | PullRequest
  | Page
  | { readonly type: 'compare' }
  | { readonly type: 'buckets'; readonly buckets: readonly number[] }
  | { readonly type: 'leaving' };
export type Message = MessageBody & { readonly from: string };

/** Copies only the fields that other members need. */
export function infoOf(reservation: ReservationInfo): ReservationInfo {
  const { namespace, peer, address, ticket, stampMs, replaces } = reservation;
  return { namespace, peer, address, ticket, stampMs, replaces };
}

/** JSON.stringify writes Infinity as null. */
export const banUpdate = (state: BanState): BanUpdate => ({ type: 'ban', ...state });

export function banStateOf({ range, changedMs, untilMs, keepUntilMs }: BanUpdate): BanState {
  return { range, changedMs, untilMs: untilMs ?? Infinity, keepUntilMs: keepUntilMs ?? Infinity };
}

/** JSON spends six characters on a zero byte, so byte strings travel as base64. */
function recode(
  update: DirectoryUpdate,
  from: BufferEncoding,
  to: BufferEncoding,
): DirectoryUpdate {
  const key = Buffer.from(update.key, from).toString(to);
  if (update.type !== 'lease') return { ...update, key };
  return { ...update, key, element: Buffer.from(update.element, from).toString(to) };
}

export const toBase64 = (update: DirectoryUpdate) => recode(update, 'latin1', 'base64');
export const fromBase64 = (update: DirectoryUpdate) => recode(update, 'base64', 'latin1');
