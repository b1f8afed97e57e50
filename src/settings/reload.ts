import { isDeepStrictEqual } from 'node:util';
import { SettingsError } from './load.js';
import { brokenRules, type Schema, type Values } from './schema.js';

export interface Reloaded {
  readonly applied: readonly string[];
  readonly needRestart: readonly string[];
}

/** Changes `live` in place. Either every reloadable change is applied, or none is. */
export function reloadInto(schema: Schema, live: Values, wanted: Values): Reloaded {
  const changed = Object.keys(wanted).filter((key) => !isDeepStrictEqual(live[key], wanted[key]));
  const needRestart = changed.filter((key) => schema.table[key]?.restart);
  const applied = changed.filter((key) => !needRestart.includes(key));
  const changes = Object.fromEntries(applied.map((key) => [key, wanted[key]]));
  // The new settings are valid together, but may conflict with an old one that needs a restart.
  const conflicts = brokenRules(schema, { ...live, ...changes }).map(
    ({ keys, problem }) => `${keys[0]}: until a restart, ${problem}`,
  );
  if (conflicts.length > 0) throw new SettingsError(conflicts);
  Object.assign(live, changes);
  return { applied, needRestart };
}
