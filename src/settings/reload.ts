import { isDeepStrictEqual } from 'node:util';
import { SettingsError } from './load.js';
import { RULES } from './rules.js';
import { KEYS, TABLE, type Key, type Settings } from './table.js';

export interface Reloaded {
  readonly applied: readonly Key[];
  readonly needRestart: readonly Key[];
}

/** Changes `live` in place, all at once or not at all. Every part reads it at each use. */
export function reloadInto(live: Settings, wanted: Settings): Reloaded {
  const changed = KEYS.filter((key) => !isDeepStrictEqual(live[key], wanted[key]));
  const applied = changed.filter((key) => !TABLE[key].restart);
  const changes = Object.fromEntries(applied.map((key) => [key, wanted[key]]));
  // Sound as a whole, the new settings may still clash with an old one that has to stay.
  const clashes = RULES.filter(({ broken }) => broken({ ...live, ...changes }));
  if (clashes.length > 0) {
    throw new SettingsError(
      clashes.map(({ keys, problem }) => `${keys[0]}: until a restart, ${problem}`),
    );
  }
  Object.assign(live, changes);
  return { applied, needRestart: changed.filter((key) => TABLE[key].restart) };
}
