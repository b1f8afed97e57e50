import { isDeepStrictEqual } from 'node:util';
import { SettingsError } from './load.js';
import { brokenRules, type Schema, type Values } from './schema.js';

export interface Reloaded {
  readonly applied: readonly string[];
  /** One for each of `applied`. None is a secret, because those all need a restart. */
  readonly changes: readonly { key: string; from: unknown; to: unknown }[];
  readonly needRestart: readonly string[];
}

/** Changes `live` in place. Either every reloadable change is applied, or none is. */
export function reloadInto(schema: Schema, live: Values, wanted: Values): Reloaded {
  const changed = Object.keys(wanted).filter((key) => !isDeepStrictEqual(live[key], wanted[key]));
  const needRestart = changed.filter((key) => schema.table[key]?.restart);
  const applied = changed.filter((key) => !needRestart.includes(key));
  const values = Object.fromEntries(applied.map((key) => [key, wanted[key]]));
  // The new settings are valid together, but may conflict with an old one that needs a restart.
  const conflicts = brokenRules(schema, { ...live, ...values }).map(
    ({ keys, problem }) => `${keys[0]}: until a restart, ${problem}`,
  );
  if (conflicts.length > 0) throw new SettingsError(conflicts);
  const changes = applied.map((key) => ({ key, from: live[key], to: wanted[key] }));
  Object.assign(live, values);
  return { applied, changes, needRestart };
}
