// The file is JSON: { "version": 1, "bans": [{ "range": "192.0.2.0/24", "until": null }] }.
// An entry may also have "changed" and "keep", and a pool's member has a second list, "lifted".
// Those are optional, so that a release that knows nothing of them still reads the same bans.
import type { Ban } from '../../admin/protocol.js';
import { canonicalRange } from '../../net/ranges.js';
import { StartError, messageOf } from '../../util/errors.js';
import { readIfPresent, writeAtomically } from '../../util/files.js';
import { countInSlices } from '../../util/slices.js';
import type { BanState } from '../service.js';

const FORMAT_VERSION = 1;

const spell = (ms: number) => (ms === Infinity ? null : new Date(ms).toISOString());

function parseTime(text: unknown): number {
  if (text === null) return Infinity;
  return typeof text === 'string' ? Date.parse(text) : NaN;
}

export const banOf = (range: string, untilMs: number): Ban => ({ range, until: spell(untilMs) });

/** A damaged file stops the start, because starting without it would lift every ban. */
export async function loadBans(path: string): Promise<BanState[]> {
  try {
    const stored = await readIfPresent(path);
    return stored ? parseBans(new TextDecoder().decode(stored)) : [];
  } catch (error) {
    throw new StartError(
      `cannot read the bans in ${path}: ${messageOf(error)}. Restore it, or remove it to lift them all`,
    );
  }
}

function parseBans(text: string): BanState[] {
  const { version, bans, lifted = [] } = (JSON.parse(text) ?? {}) as Record<string, unknown>;
  if (version !== FORMAT_VERSION) throw new Error(`its version is not ${FORMAT_VERSION}`);
  if (!Array.isArray(bans) || !Array.isArray(lifted)) throw new Error('it has no list');
  return [bans, lifted].flat().map((entry: Record<string, unknown> | null, index) => {
    const { range: written, until, changed = 0, keep } = entry ?? {};
    const range = canonicalRange(String(written).trim());
    const untilMs = parseTime(until);
    const keepUntilMs = keep === undefined ? 0 : parseTime(keep);
    if (!range || !Number.isSafeInteger(changed) || Number.isNaN(untilMs + keepUntilMs))
      throw new Error(`entry ${index + 1} is invalid`);
    return { range, untilMs, changedMs: Number(changed), keepUntilMs };
  });
}

const entryOf = ({ range, untilMs, changedMs, keepUntilMs }: BanState) => ({
  range,
  until: spell(untilMs),
  changed: changedMs,
  keep: keepUntilMs > 0 ? spell(keepUntilMs) : undefined,
});

export async function saveBans(path: string, bans: BanState[], lifted: BanState[]): Promise<void> {
  const lists = `"bans":${await listOf(bans)},"lifted":${await listOf(lifted)}`;
  await writeAtomically(path, `{"version":${FORMAT_VERSION},${lists}}\n`);
}

async function listOf(states: BanState[]): Promise<string> {
  const entries: string[] = [];
  await countInSlices(states, (state) => entries.push(JSON.stringify(entryOf(state))) > 0);
  return `[${entries.join()}]`;
}
