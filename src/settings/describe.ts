import type { Loaded } from './load.js';
import { fileVariablesOf, variableOf, type Schema } from './schema.js';

/** The effective settings as TOML, each with the place where it was set. */
export const describeSettings = ({ table }: Schema, { settings, sourceOf }: Loaded): string =>
  Object.entries(settings)
    .map(([key, value]) => {
      const shown = table[key]?.secret && value ? '********' : value;
      const assignment = `${key} = ${JSON.stringify(shown)}`;
      return `${assignment.padEnd(56)} # ${sourceOf(key)}`;
    })
    .join('\n');

export const variablesOf = (schema: Schema): string[] => [
  ...Object.keys(schema.table).map((key) => variableOf(schema, key)),
  ...Object.values(schema.table).flatMap(({ alias }) => alias ?? []),
  ...fileVariablesOf(schema).keys(),
];
