import { SCHEMA } from '../daemon/settings.js';
import { describeSettings, variablesOf } from '../settings/describe.js';
import { loadValues, type Inputs } from '../settings/load.js';

/** Invalid settings throw, as they would at a start. */
export function checkConfig(inputs: Inputs): number {
  console.log(describeSettings(SCHEMA, loadValues(SCHEMA, inputs)));
  return 0;
}

export function printEnv(): number {
  console.log(variablesOf(SCHEMA).sort().join('\n'));
  return 0;
}
