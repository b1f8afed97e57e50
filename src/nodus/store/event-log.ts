import type { LoggedEvent } from '../protocol/events.js';
import type { Cursor, Outgoing } from '../protocol/messages.js';
import type { Database } from './database.js';

const MAX_PAGE_EVENTS = 500;
/** A page ends at the event that takes it past this size. */
const PAGE_BYTES = 1024 * 1024;
/** Roughly what an event's row and its index entries take, besides its id and its payload. */
const ROW_BYTES = 200;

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
  /** The bytes logged since the last `advance`, which adds them to the account's total. */
  #addedBytes = 0;

  constructor(db: Database, accountId: string) {
    this.#db = db;
    this.#accountId = accountId;
  }

  /** The room that the log takes on disk, roughly. */
  get bytes(): number {
    return this.#db.number('SELECT event_bytes FROM accounts WHERE id = ?', this.#accountId);
  }

  cursorOf(originId: string): number {
    return this.#db.number(
      'SELECT cursor FROM origins WHERE account_id = ? AND origin_id = ?',
      this.#accountId,
      originId,
    );
  }

  /** The highest sequence of an origin that the relay or any node has seen. A node ignores an event at or below it. */
  highestSeen(originId: string): number {
    return this.#db.number(
      'SELECT max(cursor, reported) FROM origins WHERE account_id = ? AND origin_id = ?',
      this.#accountId,
      originId,
    );
  }

  /** Keeps a node's cursor that is ahead of this log, as it is after a restore from a backup. */
  noteReported({ origin_id, sequence }: Cursor): void {
    this.#db.run(
      'INSERT INTO origins VALUES (?, ?, 0, 0, 0, ?) ON CONFLICT DO UPDATE SET reported = excluded.reported',
      this.#accountId,
      origin_id,
      sequence,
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
    this.#addedBytes += eventId.length + ROW_BYTES;
    this.#db.run('INSERT OR IGNORE INTO skipped_events VALUES (?, ?)', this.#accountId, eventId);
  }

  /** Call `advance` with the appended events before the transaction ends. */
  append(event: LoggedEvent): void {
    const payload = JSON.stringify(event.payload);
    this.#addedBytes += Buffer.byteLength(payload) + event.event_id.length + ROW_BYTES;
    this.#db.run(
      'INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)',
      this.#accountId,
      event.event_id,
      event.origin_id,
      event.origin_sequence,
      event.type,
      event.timestamp,
      payload,
    );
  }

  /** Raises an origin's cursor, and counts its newly appended events. A cursor never falls. */
  advance({ origin_id, sequence }: Cursor, appended: readonly LoggedEvent[] = []): void {
    this.#db.run(
      `INSERT INTO origins VALUES (?, ?, ?, ?, ?, 0) ON CONFLICT DO UPDATE SET
         cursor = max(cursor, excluded.cursor),
         logged_sequence = max(logged_sequence, excluded.logged_sequence),
         logged_count = logged_count + excluded.logged_count`,
      this.#accountId,
      origin_id,
      sequence,
      appended.at(-1)?.origin_sequence ?? 0,
      appended.length,
    );
    if (this.#addedBytes === 0) return;
    this.#db.run(
      'UPDATE accounts SET event_bytes = event_bytes + ? WHERE id = ?',
      this.#addedBytes,
      this.#accountId,
    );
    this.#addedBytes = 0;
  }

  /**
   * Yields pages of the events above `cursors`, in the order they were accepted. Events logged after the
   * iteration begins are left out. A page may be empty.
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
      `SELECT position FROM events INDEXED BY events_by_origin
       WHERE account_id = ? AND origin_id = ? AND origin_sequence > ? ORDER BY origin_sequence LIMIT 1`,
      this.#accountId,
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
