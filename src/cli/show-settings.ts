import { SCHEMA } from '../daemon/settings.js';
import { loadValues, type Inputs } from '../settings/load.js';
import { fileVariablesOf, variableOf } from '../settings/schema.js';

/** Prints the effective settings as TOML. Invalid ones throw, as they would at a start. */
export function checkConfig(inputs: Inputs): number {
  const { settings, sourceOf } = loadValues(SCHEMA, inputs);
  for (const [key, value] of Object.entries(settings)) {
    const shown = SCHEMA.table[key]?.secret && value ? '********' : value;
    const assignment = `${key} = ${JSON.stringify(shown)}`;
    console.log(`${assignment.padEnd(56)} # ${sourceOf(key)}`);
  }
  return 0;
}

export function printEnv(): number {
  const names = Object.keys(SCHEMA.table).map((key) => variableOf(SCHEMA, key));
  console.log([...names, ...fileVariablesOf(SCHEMA).keys()].sort().join('\n'));
  return 0;
}
