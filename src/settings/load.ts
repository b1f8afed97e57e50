import { StartError } from '../util/errors.js';
import { emptyLayer, environmentLayer, fileLayer } from './layers.js';
import { brokenRules, type Schema, type Values } from './schema.js';
import { InvalidValue, type Parser } from './values.js';

export interface Inputs {
  readonly config?: string | undefined;
  readonly bind?: string | undefined;
  readonly dataDir?: string | undefined;
  readonly env: NodeJS.ProcessEnv;
}

export interface Loaded<S = Values> {
  readonly settings: S;
  /** Says where a value was set: `default`, the file's path, a variable's name or a flag. */
  readonly sourceOf: (key: string) => string;
}

export class SettingsError extends StartError {
  readonly problems: readonly string[];

  constructor(problems: readonly string[]) {
    super(['the settings cannot be used:', ...problems].join('\n  '));
    this.problems = problems;
  }
}

/** Rethrows a startup error. If it is about a setting, the message gains the key and where it was set. */
export function rethrowWithSource(error: unknown, sourceOf: Loaded['sourceOf']): never {
  if (!(error instanceof StartError) || !error.key) throw error;
  throw new StartError(`${error.key} (${sourceOf(error.key)}): ${error.message}`);
}

/** Reads a command's flag with a setting's parser. */
export function parseFlag<T>(name: string, parse: Parser<T>, value: string): T {
  try {
    return parse(value);
  } catch (error) {
    throw error instanceof InvalidValue ? new StartError(`${name} ${error.message}`) : error;
  }
}

type Given = { readonly raw: unknown } | undefined;
const hasEntries = (given: Given): boolean =>
  given !== undefined && /[^\s,]/.test(String(given.raw));
const isBlank = (given: Given): boolean => given !== undefined && !hasEntries(given);

/** Merges the defaults, file, environment and flags, in that order. Overridden values are not validated. */
export function loadValues(schema: Schema, { config, bind, dataDir, env }: Inputs): Loaded {
  const file = config === undefined ? emptyLayer() : fileLayer(schema, config);
  const environment = environmentLayer(schema, env);
  const given = new Map([...file.values, ...environment.values]);
  if (bind !== undefined) given.set('bind_addr', { raw: bind, source: '--bind' });
  if (dataDir !== undefined) given.set('data_dir', { raw: dataDir, source: '--data-dir' });
  const sourceOf = (key: string): string => given.get(key)?.source ?? 'default';
  const withSource = (key: string): string => `${key} (${sourceOf(key)})`;

  const problems = [...file.problems, ...environment.problems];
  const settings: Record<string, unknown> = {};
  for (const [key, setting] of Object.entries(schema.table)) {
    try {
      settings[key] = setting.parse(given.get(key)?.raw ?? setting.default);
      const isCleared = isBlank(environment.values.get(key)) && hasEntries(file.values.get(key));
      if (setting.access && isCleared) {
        throw new InvalidValue(
          `is empty, and would drop the list in ${config}: unset the variable, or remove the list`,
        );
      }
    } catch (error) {
      if (!(error instanceof InvalidValue)) throw error;
      problems.push(`${withSource(key)}: ${error.message}`);
    }
  }
  for (const { keys, problem } of brokenRules(schema, settings)) {
    const [key, ...others] = keys;
    const context = others.length > 0 ? `; see ${others.map(withSource).join(' and ')}` : '';
    problems.push(`${withSource(key)}: ${problem}${context}`);
  }
  if (problems.length > 0) throw new SettingsError(problems);
  return { settings: { ...settings }, sourceOf };
}
