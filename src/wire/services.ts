// Which listed services a peer can be sent to, and in what order.
import type { Entry, Score } from './message-types.js';
import { decodeServiceRecord, type ServiceRecord } from './records.js';
import { WireError, tryDecode } from './rules.js';
import { verifies } from './signature.js';

const MAX_REPLACEMENTS = 16;
/** Signatures checked per list, so that a list of forgeries cannot stall the process. */
const MAX_VERIFIED = 64;
const WORST_RTT_MS = 1500;

type Self = Pick<ServiceRecord, 'id' | 'publicKey'>;

export interface Replacement {
  readonly entry: Entry;
  readonly service: ServiceRecord;
}

/** Computes the overall score from its parts, because the one that an entry carries cannot be trusted. */
export function composite({ availability, rttP95Ms, capacity, freshness }: Score): number {
  const measured = rttP95Ms > 0 && rttP95Ms < WORST_RTT_MS;
  const latency = measured ? Math.floor(((WORST_RTT_MS - rttP95Ms) * 1000) / WORST_RTT_MS) : 0;
  const term = (weight: number, value: number): number => weight * Math.min(value, 1000);
  return Math.floor(
    (term(40, availability) + term(30, latency) + term(20, capacity) + term(10, freshness)) / 100,
  );
}

const byScore = (a: Replacement, b: Replacement): number =>
  composite(b.entry.score) - composite(a.entry.score);

/** The best live relays among `candidates`, one per service, other than `self`. */
export function rank(
  candidates: readonly Replacement[],
  self: Self,
  wallMs: number,
  isGenuine: (candidate: Replacement) => boolean = () => true,
): Replacement[] {
  const chosen = new Map<string, Replacement>();
  for (const candidate of candidates.toSorted(byScore)) {
    const { id, kind, lifecycle, expiresAtMs, publicKey } = candidate.service;
    if (chosen.size === MAX_REPLACEMENTS) break;
    if (kind !== 'rendezvous' || lifecycle !== 'serving' || expiresAtMs <= wallMs) continue;
    if (id === self.id || publicKey.equals(self.publicKey) || chosen.has(id)) continue;
    if (isGenuine(candidate)) chosen.set(id, candidate);
  }
  return [...chosen.values()];
}

/** Decodes and verifies a tracker's entries, and ranks those that pass. */
export function verifiedReplacements(
  entries: readonly Entry[],
  self: Self,
  wallMs: number,
): Replacement[] {
  const candidates = entries.flatMap((entry) => {
    const service = tryDecode(() => decodeServiceRecord(entry.record));
    return service instanceof WireError ? [] : [{ entry, service }];
  });
  let checksLeft = MAX_VERIFIED;
  return rank(
    candidates,
    self,
    wallMs,
    ({ entry, service }) => checksLeft-- > 0 && verifies(service.publicKey, entry),
  );
}
