// What members tell each other. A change to these shapes needs a new POOL_VERSION.
import type { DirectoryFact } from '../directory/replica.js';
import type { Offer, WaitingCall } from '../relay/ports.js';
import type { Pair } from '../wire/message-types.js';

export const POOL_VERSION = 1;

export type RelayFact =
  | ({ readonly type: 'offered' } & Offer)
  | ({ readonly type: 'withdrawn'; readonly free: boolean } & Offer)
  | ({ readonly type: 'waiting'; readonly isWaiting: boolean } & WaitingCall)
  | ({ readonly type: 'punched'; readonly goSignalMs: number; readonly frame?: string } & Pair);

export type Fact = DirectoryFact | RelayFact;

export type Letter = { readonly from: string } & (
  | /** To all, in numbered order, and at least once a second. */
    {
      readonly type: 'news';
      readonly number: number;
      readonly route: string;
      readonly facts: readonly Fact[];
    }
  | { readonly type: 'leaving' }
  /** To one member: the next page of what the sender has missed. Null is everything. */
  | { readonly type: 'pull'; readonly pull: number; readonly missedMs: number | null }
  | {
      readonly type: 'page';
      readonly pull: number;
      readonly facts: readonly Fact[];
      readonly isLast: boolean;
    }
);

export const plainOffer = ({
  namespace,
  peer,
  address,
  ticket,
  stampMs,
  replaces,
}: Offer): Offer => ({
  namespace,
  peer,
  address,
  ticket,
  stampMs,
  replaces,
});

/** JSON spends six characters on a zero byte, so byte strings travel as base64. */
function recode(fact: DirectoryFact, from: BufferEncoding, to: BufferEncoding): DirectoryFact {
  const key = Buffer.from(fact.key, from).toString(to);
  if (fact.type !== 'lease') return { ...fact, key };
  return { ...fact, key, element: Buffer.from(fact.element, from).toString(to) };
}

export const packed = (fact: DirectoryFact): Fact => recode(fact, 'latin1', 'base64');
export const unpacked = (fact: DirectoryFact): DirectoryFact => recode(fact, 'base64', 'latin1');
