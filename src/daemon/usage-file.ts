import type { Budget } from '../relay/budget.js';
import type { Usage } from '../relay/monthly-counts.js';
import type { Clock } from '../util/clock.js';
import { StartError, messageOf } from '../util/errors.js';
import { readIfPresent, writeAtomically } from '../util/files.js';
import { PeriodicSave } from '../util/periodic-save.js';
import type { Problems } from '../util/problems.js';
import { RecentUse, type StoredHour } from './recent-use.js';

const FORMAT_VERSION = 1;

interface StoredUsage {
  readonly months: Usage;
  /** The day on which those periods start. It is left out where it is 1. */
  readonly resetDay?: number;
  /** The last day's use, for the forecast. It is left out where there was none. */
  readonly hours?: readonly StoredHour[];
}

/** A damaged file stops the start: counting from zero again could double the month's bill. */
export async function loadUsage(path: string): Promise<StoredUsage> {
  try {
    const stored = await readIfPresent(path);
    return stored ? parseUsage(new TextDecoder().decode(stored)) : { months: {} };
  } catch (error) {
    throw new StartError(
      `cannot read the count of relayed bytes in ${path}: ${messageOf(error)}. ` +
        'Restore it, or remove it to count this month from zero',
    );
  }
}

function parseUsage(text: string): StoredUsage {
  const {
    version,
    months,
    resetDay = 1,
    hours,
  } = (JSON.parse(text) ?? {}) as Record<string, unknown>;
  if (version !== FORMAT_VERSION) throw new Error(`its version is not ${FORMAT_VERSION}`);
  const entries = months instanceof Object ? Object.entries(months) : [];
  const isCount = ([month, bytes]: [string, unknown]): boolean =>
    /^\d{4}-(0[1-9]|1[0-2])$/.test(month) && Number.isSafeInteger(bytes) && Number(bytes) >= 0;
  if (entries.length === 0 || !entries.every(isCount)) throw new Error('its counts are invalid');
  const day = Number.isInteger(resetDay) ? Number(resetDay) : 0;
  if (day < 1 || day > 31) throw new Error('its resetDay is invalid');
  // Only the forecast depends on the hours, so damage to them does not stop the start.
  const areHours = Array.isArray(hours) && hours.every(isHour);
  return { months: months as Usage, resetDay: day, hours: areHours ? hours : [] };
}

const isHour = (row: unknown): row is StoredHour =>
  Array.isArray(row) &&
  row.length === 2 &&
  row.every((value) => Number.isSafeInteger(value) && value >= 0);

/** A count that is never saved would give every restart a fresh budget. */
export const unsavableCount = (cause: string): StartError =>
  new StartError(
    `a budget needs its count saved, and that fails (${cause}). Set state_dir to a writable folder`,
    'relay_monthly_bytes',
  );

/** Keeps the budget's count, and the last day's use, on disk. */
export class UsageFile {
  readonly saver: PeriodicSave;
  readonly recent: RecentUse;
  readonly #budget: Budget;
  readonly #path: string;
  #saved: string;

  constructor(clock: Clock, budget: Budget, path: string, problems: Problems, stored: StoredUsage) {
    this.recent = new RecentUse(clock, budget, stored.hours);
    this.#budget = budget;
    this.#path = path;
    this.#saved = budget.resetDay === (stored.resetDay ?? 1) ? this.#content : '';
    this.saver = new PeriodicSave(clock, problems, {
      path,
      content: 'the byte count',
      isDirty: () => this.#content !== this.#saved,
      write: () => this.#write(),
    });
  }

  /** Throws a StartError if the file cannot be written, unless the disk is full, which may be temporary. */
  async checkWritable(): Promise<void> {
    await this.#write().catch((error: unknown) => {
      const { code } = error as NodeJS.ErrnoException;
      if (code !== 'ENOSPC' && code !== 'EDQUOT') throw unsavableCount(messageOf(error));
    });
  }

  get #content(): string {
    const { usage, resetDay } = this.#budget;
    const hours = this.recent.stored;
    const stored: StoredUsage = {
      months: usage,
      ...(resetDay !== 1 && { resetDay }),
      ...(hours.length > 0 && { hours }),
    };
    return JSON.stringify({ version: FORMAT_VERSION, ...stored });
  }

  async #write(): Promise<void> {
    const text = this.#content;
    await writeAtomically(this.#path, `${text}\n`);
    this.#saved = text;
  }
}
