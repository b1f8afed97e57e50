import { constants } from 'node:fs';
import { rename, writeFile } from 'node:fs/promises';
import type { Clock } from '../../util/clock.js';
import { StartError, messageOf } from '../../util/errors.js';
import { readIfPresent, writeAtomically } from '../../util/files.js';
import { PeriodicSave } from '../../util/periodic-save.js';
import type { Logger } from '../../util/log.js';
import type { Problems } from '../../util/problems.js';
import { decodeFile, encodeEntry, encodeHeader, type Entry } from './file-format.js';
import type { PresenceTable } from './table.js';

/** How many entries are encoded in one event loop iteration. */
const ENTRIES_PER_WRITE = 64;
/** The time between rewrites grows by this much for each record, which keeps the disk's write rate constant. */
const REWRITE_MS_PER_RECORD = 5;

function* encodeInPieces(entries: readonly Entry[], header?: Buffer): Iterable<Buffer> {
  if (header) yield header;
  for (let at = 0; at < entries.length; at += ENTRIES_PER_WRITE) {
    yield Buffer.concat(entries.slice(at, at + ENTRIES_PER_WRITE).map(encodeEntry));
  }
}

/** Keeps the table on disk. Changes are appended, and the file is rewritten to drop dead entries. */
export class PresenceFile {
  readonly #clock: Clock;
  readonly #table: PresenceTable;
  readonly #path: string;
  readonly #saver: PeriodicSave;
  #changed = new Set<string>();
  /** The number of entries in the file, live or dead. Infinity forces a rewrite, as after a failed write. */
  #entries = Infinity;
  #rewrittenMs = -Infinity;

  constructor(clock: Clock, table: PresenceTable, path: string, problems: Problems) {
    this.#clock = clock;
    this.#table = table;
    this.#path = path;
    table.onWrite = (id) => this.#changed.add(id);
    this.#saver = new PeriodicSave(clock, problems, {
      path,
      content: 'presence records',
      isDirty: () => this.#changed.size > 0 || this.#entries !== table.size,
      write: () => this.#write(),
    });
  }

  stop(): Promise<void> {
    this.#rewrittenMs = -Infinity;
    return this.#saver.stop();
  }

  async #write(): Promise<void> {
    const nowMs = this.#clock.monotonicMs();
    const isDue = nowMs - this.#rewrittenMs >= REWRITE_MS_PER_RECORD * this.#table.size;
    const rewrites = isDue || this.#entries === Infinity;
    const entries = (rewrites ? this.#table.ids() : [...this.#changed]).flatMap((id): Entry[] => {
      const record = this.#table.get(id);
      return record ? [[id, record]] : [];
    });
    const before = rewrites ? 0 : this.#entries;
    this.#changed = new Set();
    this.#entries = Infinity;
    if (rewrites) {
      this.#rewrittenMs = nowMs;
      await writeAtomically(this.#path, encodeInPieces(entries, encodeHeader(entries.length)));
    } else if (entries.length > 0) {
      const flag = constants.O_WRONLY | constants.O_APPEND;
      await writeFile(this.#path, encodeInPieces(entries), { flag, flush: true });
    }
    this.#entries = before + entries.length;
  }
}

/** A damaged file does not stop the start: every record is posted again within five minutes. */
export async function loadPresence(table: PresenceTable, path: string, log: Logger): Promise<void> {
  try {
    const file = await readIfPresent(path);
    const entries = file ? decodeFile(file) : [];
    for (const [id, record] of entries ?? []) table.set(id, record);
    if (entries) return;
    await rename(path, `${path}.damaged`);
    log.warn({ path: `${path}.damaged` }, 'the presence file is damaged, and is set aside');
  } catch (error) {
    throw new StartError(`cannot use the presence file ${path}: ${messageOf(error)}`);
  }
}
