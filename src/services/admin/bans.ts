// The file is JSON: { "version": 1, "bans": [{ "range": "192.0.2.0/24", "until": null }] }.
import type { Ban } from '../../admin/protocol.js';
import { canonicalRange } from '../../net/ranges.js';
import { every, type Timer } from '../../util/clock.js';
import { StartError, messageOf } from '../../util/errors.js';
import { readIfPresent, writeAtomically } from '../../util/files.js';
import { PeriodicSave } from '../../util/periodic-save.js';
import type { Core } from '../service.js';

const FORMAT_VERSION = 1;
const EXPIRY_CHECK_MS = 1000;
export const MAX_BANS = 10_000;

/** Each banned range, and the wall time at which its ban ends. */
type BanTable = Map<string, number>;

/** A damaged file stops the start, because starting without it would lift every ban. */
export async function loadBans(path: string): Promise<BanTable> {
  try {
    const stored = await readIfPresent(path);
    return new Map(stored ? parseBans(new TextDecoder().decode(stored)) : []);
  } catch (error) {
    throw new StartError(
      `cannot read the bans in ${path}: ${messageOf(error)}. Restore it, or remove it to lift them all`,
    );
  }
}

function parseBans(text: string): [string, number][] {
  const { version, bans } = (JSON.parse(text) ?? {}) as Record<string, unknown>;
  if (version !== FORMAT_VERSION) throw new Error(`its version is not ${FORMAT_VERSION}`);
  if (!Array.isArray(bans)) throw new Error('it has no list');
  return bans.map((ban: Partial<Ban> | null, index) => {
    const range = canonicalRange(String(ban?.range).trim());
    const untilMs = ban?.until === null ? Infinity : Date.parse(String(ban?.until));
    if (!range || Number.isNaN(untilMs)) throw new Error(`entry ${index + 1} is invalid`);
    return [range, untilMs];
  });
}

export const banOf = (range: string, untilMs: number): Ban => ({
  range,
  until: untilMs === Infinity ? null : new Date(untilMs).toISOString(),
});

/** Keeps the server's list of banned ranges, and its file. Ranges must be canonical. */
export class Bans {
  readonly #core: Core;
  readonly #table: BanTable;
  readonly #saver: PeriodicSave;
  readonly #expiryChecks: Timer;
  #changes = 0;
  #savedChanges = 0;

  constructor(core: Core, path: string, table: BanTable) {
    this.#core = core;
    this.#table = table;
    this.#saver = new PeriodicSave(core.clock, core.problems, {
      path,
      content: 'the bans',
      isDirty: () => this.#changes > this.#savedChanges,
      write: async () => {
        const changes = this.#changes;
        await writeAtomically(
          path,
          `${JSON.stringify({ version: FORMAT_VERSION, bans: this.all() })}\n`,
        );
        this.#savedChanges = changes;
      },
    });
    this.#expiryChecks = every(core.clock, EXPIRY_CHECK_MS, () => this.#expire());
    this.#publish();
    this.#expire();
  }

  get size(): number {
    return this.#table.size;
  }

  has(range: string): boolean {
    return this.#table.has(range);
  }

  all(): Ban[] {
    return [...this.#table].map(([range, untilMs]) => banOf(range, untilMs));
  }

  set(range: string, untilMs: number): void {
    this.#table.set(range, untilMs);
    this.#changed();
  }

  delete(range: string): void {
    this.#table.delete(range);
    this.#changed();
  }

  /** Writes the file now. Resolves to an error message if that fails. */
  save(): Promise<string | undefined> {
    return this.#saver.flush();
  }

  stop(): Promise<void> {
    this.#expiryChecks.cancel();
    return this.#saver.stop();
  }

  #expire(): void {
    const wallMs = this.#core.clock.wallMs();
    const { size } = this.#table;
    for (const [range, untilMs] of this.#table) if (untilMs <= wallMs) this.#table.delete(range);
    if (this.#table.size < size) this.#changed();
  }

  #changed(): void {
    this.#changes++;
    this.#publish();
  }

  #publish(): void {
    this.#core.server.access.banned = [...this.#table.keys()];
  }
}
