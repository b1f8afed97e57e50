import { isRoute } from '../../net/transport/route.js';
import type { Bodies } from '../../wire/message-types.js';
import { decodeServiceRecord } from '../../wire/records.js';
import { WireError, tryDecode } from '../../wire/rules.js';
import { verifiedReplacements } from '../../wire/services.js';
import { verifies } from '../../wire/signature.js';

export interface Drain {
  /** `shutdown`, `update` or `operator`. */
  readonly reason: string;
  /** When circuits that are still open will be cut. */
  readonly deadlineMs: number;
  /** Routes of other relays, best first. */
  readonly replacements: readonly string[];
}

/** Returns undefined unless the notice is signed by the service that it describes, and is current. */
export function verifiedDrain(notice: Bodies['drainNotice'], wallMs: number): Drain | undefined {
  const service = tryDecode(() => decodeServiceRecord(notice.record));
  if (service instanceof WireError || !verifies(service.publicKey, notice)) return undefined;
  if (service.lifecycle !== 'draining' || service.expiresAtMs <= wallMs) return undefined;
  const replacements = verifiedReplacements(notice.entries, service, wallMs)
    .flatMap((replacement) => replacement.service.routes.slice(0, 4))
    .filter(isRoute);
  return { reason: notice.reason, deadlineMs: service.drainDeadlineMs, replacements };
}
