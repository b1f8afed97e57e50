import type { LoggedEvent } from '../protocol/events.js';
import type { Cursor, Outgoing } from '../protocol/messages.js';
import type { Database } from './database.js';

const MAX_PAGE_EVENTS = 500;
/** A page ends at the event that takes it past this size. */
const PAGE_BYTES = 1024 * 1024;

interface Row extends Omit<LoggedEvent, 'payload'> {
  readonly payload: string;
}

interface Outline {
  readonly position: number;
  readonly origin_id: string;
  readonly origin_sequence: number;
  readonly bytes: number;
}

/** One account's events, in the order that they were accepted, and a cursor for each origin. */
export class EventLog {
  readonly #db: Database;
  readonly #accountId: string;

  constructor(db: Database, accountId: string) {
    this.#db = db;
    this.#accountId = accountId;
  }

  cursorOf(originId: string): number {
    return this.#db.number(
      'SELECT cursor FROM origins WHERE account_id = ? AND origin_id = ?',
      this.#accountId,
      originId,
    );
  }

  /** The highest logged sequence and the number of events, for each origin that has any. */
  summary(): Outgoing['sync_status']['cursors'] {
    return this.#db.all(
      `SELECT origin_id, logged_sequence AS sequence, logged_count AS known_count
       FROM origins WHERE account_id = ? AND logged_count > 0`,
      this.#accountId,
    );
  }

  isLogged(eventId: string): boolean {
    return this.#db.has(
      'SELECT 1 FROM events WHERE account_id = ? AND event_id = ?',
      this.#accountId,
      eventId,
    );
  }

  wasSkipped(eventId: string): boolean {
    return this.#db.has(
      'SELECT 1 FROM skipped_events WHERE account_id = ? AND event_id = ?',
      this.#accountId,
      eventId,
    );
  }

  noteSkipped(eventId: string): void {
    this.#db.run('INSERT OR IGNORE INTO skipped_events VALUES (?, ?)', this.#accountId, eventId);
  }

  /** Call `advance` with the appended events before the transaction ends. */
  append(event: LoggedEvent): void {
    this.#db.run(
      'INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)',
      this.#accountId,
      event.event_id,
      event.origin_id,
      event.origin_sequence,
      event.type,
      event.timestamp,
      JSON.stringify(event.payload),
    );
  }

  /** Raises an origin's cursor, and counts its newly appended events. A cursor never falls. */
  advance({ origin_id, sequence }: Cursor, appended: readonly LoggedEvent[] = []): void {
    this.#db.run(
      `INSERT INTO origins VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
         cursor = max(cursor, excluded.cursor),
         logged_sequence = max(logged_sequence, excluded.logged_sequence),
         logged_count = logged_count + excluded.logged_count`,
      this.#accountId,
      origin_id,
      sequence,
      appended.at(-1)?.origin_sequence ?? 0,
      appended.length,
    );
  }

  /**
   * Yields pages of the events above `cursors`, in accepted order, up to the last one that is logged
   * at the first page. A page may be empty.
   */
  *above(cursors: readonly Cursor[]): Generator<LoggedEvent[]> {
    const known = new Map(cursors.map(({ origin_id, sequence }) => [origin_id, sequence]));
    const knownOf = (originId: string): number => known.get(originId) ?? 0;
    const last = this.#db.number(
      'SELECT max(position) FROM events WHERE account_id = ?',
      this.#accountId,
    );
    let next = this.summary()
      .filter(({ origin_id, sequence }) => sequence > knownOf(origin_id))
      .reduce(
        (first, { origin_id }) => Math.min(first, this.#firstAbove(origin_id, knownOf(origin_id))),
        Infinity,
      );
    while (next <= last) {
      const page: LoggedEvent[] = [];
      let bytes = 0;
      for (const outline of this.#outlines(next, last)) {
        next = outline.position + 1;
        if (outline.origin_sequence <= knownOf(outline.origin_id)) continue;
        page.push(this.#read(outline.position));
        if ((bytes += outline.bytes) > PAGE_BYTES) break;
      }
      yield page;
    }
  }

  #firstAbove(originId: string, sequence: number): number {
    return this.#db.number(
      'SELECT position FROM events WHERE origin_id = ? AND origin_sequence > ? ORDER BY origin_sequence LIMIT 1',
      originId,
      sequence,
    );
  }

  #outlines(first: number, last: number): Outline[] {
    return this.#db.all(
      `SELECT position, origin_id, origin_sequence, octet_length(payload) AS bytes
       FROM events INDEXED BY events_by_account
       WHERE account_id = ? AND position BETWEEN ? AND ? ORDER BY position LIMIT ?`,
      this.#accountId,
      first,
      last,
      MAX_PAGE_EVENTS,
    );
  }

  #read(position: number): LoggedEvent {
    const row = this.#db.get('SELECT * FROM events WHERE position = ?', position) as Row;
    const { event_id, origin_id, origin_sequence, type, timestamp } = row;
    return {
      event_id,
      origin_id,
      origin_sequence,
      type,
      timestamp,
      payload: JSON.parse(row.payload),
    };
  }
}
