// Accepts batches of events from peers, and the relay's own events.
import { randomUUID } from 'node:crypto';
import type { Context } from '../context.js';
import { mayEmit, normalisedPayload, relayOriginOf } from '../protocol/events.js';
import type { EventPayloads, EventType, LoggedEvent, SentEvent } from '../protocol/events.js';
import type { Outgoing } from '../protocol/messages.js';
import type { PeerSocket } from '../socket/peer-socket.js';
import type { Catalog } from '../store/catalogs.js';
import type { Identity } from '../store/peers.js';
import { applyEvent } from './effects.js';

type Reason =
  | 'origin_mismatch'
  | 'event_type_not_allowed'
  | 'sequence_regression'
  | 'rejected'
  | 'internal_error';

class BatchRefusal extends Error {
  readonly reason: Reason;

  constructor(reason: Reason, cause: string = reason) {
    super(cause);
    this.reason = reason;
  }
}

const idsOf = (events: readonly SentEvent[]): string[] => events.map(({ event_id }) => event_id);

function checkBatch(sender: Identity, events: readonly SentEvent[], cursor: number): void {
  let previous = cursor;
  for (const { origin_id, type, origin_sequence } of events) {
    if (origin_id !== sender.id) throw new BatchRefusal('origin_mismatch');
    if (!mayEmit(sender.kind, type)) throw new BatchRefusal('event_type_not_allowed');
    if (origin_sequence <= previous)
      throw new BatchRefusal(
        'sequence_regression',
        `sequence ${origin_sequence} is not above ${previous}`,
      );
    previous = origin_sequence;
  }
}

/** A device's batch fails with any of its events. A node's skips those. */
function applyBatch(
  { clock, activity }: Context,
  catalog: Catalog,
  sender: Identity,
  events: readonly SentEvent[],
) {
  const { log } = catalog;
  const nowMs = clock.wallMs();
  const cursor = log.cursorOf(sender.id);
  checkBatch(sender, events, cursor);
  const acked: string[] = [];
  const appended: LoggedEvent[] = [];
  for (const sent of events) {
    if (!log.isLogged(sent.event_id)) {
      const event = {
        ...sent,
        timestamp: sent.timestamp ?? nowMs,
        payload: normalisedPayload(sent),
      };
      const cause = applyEvent(catalog, event, nowMs);
      if (cause && sender.kind === 'device')
        throw new BatchRefusal('rejected', `${sent.type}: ${cause}`);
      if (cause) {
        log.noteSkipped(sent.event_id);
        activity.warn("a node's event is skipped", sent.type, { node: sender.id, cause });
        continue;
      }
      log.append(event);
      appended.push(event);
    }
    acked.push(sent.event_id);
  }
  const sequence = events.at(-1)?.origin_sequence ?? cursor;
  if (sequence > cursor) log.advance({ origin_id: sender.id, sequence }, appended);
  return { acked, appended, sequence };
}

function refusalOf(
  context: Context,
  sender: Identity,
  events: readonly SentEvent[],
  error: unknown,
): Outgoing['batch_ack'] {
  const { activity, catalogs } = context;
  const { log } = catalogs.live(sender.account_id);
  const reason = error instanceof BatchRefusal ? error.reason : 'internal_error';
  if (!(error instanceof BatchRefusal)) activity.failed('event_batch', error);
  else
    activity.warn(`a ${sender.kind}'s batch is refused`, reason, {
      [sender.kind]: sender.id,
      cause: error.message,
    });
  if (sender.kind === 'device')
    return {
      applied_event_ids: [],
      ok: false,
      reason,
      last_origin_sequence: log.cursorOf(sender.id),
    };
  // A node resends whatever an ack leaves out, so one lost ack would otherwise stop it for good.
  const resent = reason === 'sequence_regression' ? idsOf(events) : [];
  return { applied_event_ids: resent.filter((id) => log.isLogged(id) || log.wasSkipped(id)) };
}

/** Sends exactly one ack, once the batch is on disk or refused. */
export async function acceptBatch(
  context: Context,
  socket: PeerSocket,
  sender: Identity,
  events: readonly SentEvent[],
): Promise<void> {
  const outcome = await context.catalogs
    .write(sender.account_id, (catalog) => applyBatch(context, catalog, sender, events))
    .catch((error: unknown) => socket.send('batch_ack', refusalOf(context, sender, events, error)));
  if (!outcome) return;
  const forDevice = sender.kind === 'device' && {
    ok: true,
    last_origin_sequence: outcome.sequence,
  };
  socket.send('batch_ack', { applied_event_ids: outcome.acked, ...forDevice });
  announceChange(context, sender.account_id, idsOf(outcome.appended), sender.kind);
}

export function announceChange(
  { hub }: Context,
  accountId: string,
  event_ids: string[],
  source: Outgoing['catalog_changed']['source'],
): void {
  if (event_ids.length === 0) return;
  for (const socket of hub.deviceSockets(accountId))
    socket.send('catalog_changed', { event_ids, source });
}

/** Applies and logs an event under the relay's origin, inside a write. Returns its id. */
export function applyOwnEvent<Type extends EventType>(
  catalog: Catalog,
  type: Type,
  payload: EventPayloads[Type],
  nowMs: number,
): string {
  const origin_id = relayOriginOf(catalog.accountId);
  const sequence = catalog.log.cursorOf(origin_id) + 1;
  const event = {
    event_id: randomUUID(),
    origin_id,
    origin_sequence: sequence,
    type,
    payload,
    timestamp: nowMs,
  };
  const cause = applyEvent(catalog, event, nowMs);
  if (cause) throw new Error(`the relay's own ${type} fails: ${cause}`);
  catalog.log.append(event);
  catalog.log.advance({ origin_id, sequence }, [event]);
  return event.event_id;
}
