import { loadSettings, type Inputs } from '../settings/load.js';
import { KEYS, TABLE } from '../settings/table.js';

/** Prints the effective settings as TOML. Bad ones throw, as they would at a start. */
export function checkConfig(inputs: Inputs): number {
  const { settings, sourceOf } = loadSettings(inputs);
  for (const key of KEYS) {
    const value = TABLE[key].secret && settings[key] ? '********' : settings[key];
    console.log(`${`${key} = ${JSON.stringify(value)}`.padEnd(56)} # ${sourceOf(key)}`);
  }
  return 0;
}
