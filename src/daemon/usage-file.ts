import { every, type Clock, type Timer } from '../util/clock.js';
import { StartError, messageOf } from '../util/errors.js';
import { readIfPresent, writeAtomically } from '../util/files.js';
import { PeriodicSave } from '../util/periodic-save.js';
import type { Logger } from '../util/log.js';
import type { Budget } from '../relay/budget.js';
import type { Usage } from '../relay/monthly-counts.js';

const FORMAT_VERSION = 1;
const REVIEW_MS = 1000;
const WARN_SHARE = 0.8;
/** The count crosses the line back and forth, so pacing is reported as over only after this long. */
const PACING_QUIET_MS = 60_000;

/** A damaged file stops the start: counting from zero again could double the month's bill. */
export async function loadUsage(path: string): Promise<Usage> {
  try {
    const stored = await readIfPresent(path);
    return stored ? parseUsage(new TextDecoder().decode(stored)) : {};
  } catch (error) {
    throw new StartError(
      `cannot read the count of relayed bytes in ${path}: ${messageOf(error)}. ` +
        'Restore it, or remove it to count this month from zero',
    );
  }
}

function parseUsage(text: string): Usage {
  const { version, months } = (JSON.parse(text) ?? {}) as Record<string, unknown>;
  if (version !== FORMAT_VERSION) throw new Error(`its version is not ${FORMAT_VERSION}`);
  const entries = months instanceof Object ? Object.entries(months) : [];
  const isCount = ([month, bytes]: [string, unknown]): boolean =>
    /^\d{4}-(0[1-9]|1[0-2])$/.test(month) && Number.isSafeInteger(bytes) && Number(bytes) >= 0;
  if (entries.length === 0 || !entries.every(isCount)) throw new Error('its counts are invalid');
  return months as Usage;
}

/** A count that is never saved would give every restart a fresh budget. */
export const unsavableCount = (cause: string): StartError =>
  new StartError(
    `a budget needs its count saved, and that fails (${cause}). Set state_dir to a writable folder`,
    'relay_monthly_bytes',
  );

type Level = 'ample' | 'low' | 'spent';

/** Saves the budget's count, starts each new month, and logs when the budget runs low or returns. */
export class UsageFile {
  /** The budget's pace, in bytes per second, for as long as pacing is reported. */
  pace: number | undefined;
  readonly #clock: Clock;
  readonly #budget: Budget;
  readonly #log: Logger;
  readonly #saver: PeriodicSave;
  readonly #reviews: Timer;
  readonly #path: string;
  #saved: string;
  #level: Level = 'ample';
  #pacedUntilMs = Infinity;

  constructor(clock: Clock, budget: Budget, path: string, log: Logger) {
    this.#clock = clock;
    this.#budget = budget;
    this.#log = log;
    this.#path = path;
    this.#saved = this.#content;
    this.#saver = new PeriodicSave(clock, {
      isDirty: () => this.#content !== this.#saved,
      write: () => this.#write(),
      report(error) {
        if (error) log.error({ path, cause: messageOf(error) }, 'the byte count cannot be saved');
        else log.info({ path }, 'the byte count is saved again');
      },
    });
    this.#reviews = every(clock, REVIEW_MS, () => this.#review());
    this.#review();
  }

  get failing(): boolean {
    return this.#saver.failing;
  }

  /** Throws a StartError if the count can never be saved. A full disk may be emptied, so it passes. */
  async checkWritable(): Promise<void> {
    await this.#write().catch((error: unknown) => {
      const { code } = error as NodeJS.ErrnoException;
      if (code !== 'ENOSPC' && code !== 'EDQUOT') throw unsavableCount(messageOf(error));
    });
  }

  reload(): void {
    if (this.pace !== undefined) this.#pacedUntilMs = 0;
    this.#review();
  }

  stop(): Promise<void> {
    this.#reviews.cancel();
    return this.#saver.stop();
  }

  get #content(): string {
    return JSON.stringify({ version: FORMAT_VERSION, months: this.#budget.usage });
  }

  async #write(): Promise<void> {
    const text = this.#content;
    await writeAtomically(this.#path, `${text}\n`);
    this.#saved = text;
  }

  #review(): void {
    this.#budget.update();
    this.#logLevel();
    this.#logPacing();
  }

  #logPacing(): void {
    const { pace, month, usedBytes } = this.#budget;
    const nowMs = this.#clock.monotonicMs();
    // The reserve is paced too, but that says no more than that the budget is spent.
    if (this.#level === 'spent') {
      this.pace = undefined;
      this.#pacedUntilMs = Infinity;
    } else if (pace < Infinity) {
      const details = { month, usedBytes, bytesPerSecond: Math.round(pace) };
      if (this.pace === undefined)
        this.#log.warn(details, 'traffic is paced, so that the budget lasts');
      this.pace = pace;
      this.#pacedUntilMs = nowMs + PACING_QUIET_MS;
    } else if (nowMs >= this.#pacedUntilMs) {
      this.#log.info({ month, usedBytes }, 'traffic is no longer paced');
      this.pace = undefined;
      this.#pacedUntilMs = Infinity;
    }
  }

  #logLevel(): void {
    const { month, usedBytes, leftBytes } = this.#budget;
    const isLow = usedBytes >= WARN_SHARE * (usedBytes + leftBytes);
    let level: Level = isLow ? 'low' : 'ample';
    if (leftBytes === 0) level = 'spent';
    if (level === this.#level) return;
    const details = { month, usedBytes };
    if (this.#level === 'ample') this.#log.warn(details, '80% of relay_monthly_bytes is used');
    if (this.#level === 'spent') this.#log.info(details, 'there is budget again: relaying resumes');
    if (level === 'spent') this.#log.warn(details, 'relay_monthly_bytes is spent: relaying stops');
    this.#level = level;
  }
}
