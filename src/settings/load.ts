import { StartError } from '../base/errors.js';
import { emptyLayer, environmentLayer, fileLayer } from './layers.js';
import { RULES } from './rules.js';
import { KEYS, TABLE, type Key, type Settings } from './table.js';
import { InvalidValue } from './values.js';

export interface Inputs {
  readonly config?: string | undefined;
  readonly bind?: string | undefined;
  readonly env: NodeJS.ProcessEnv;
}

export interface Loaded {
  readonly settings: Settings;
  /** `default`, the file's path, a variable's name or a flag. */
  readonly sourceOf: (key: Key) => string;
}

export class SettingsError extends StartError {
  readonly problems: readonly string[];

  constructor(problems: readonly string[]) {
    super(['the settings cannot be used:', ...problems].join('\n  '));
    this.problems = problems;
  }
}

/** Defaults, then the file, the environment and the flags. Only the winning value is judged. */
export function loadSettings({ config, bind, env }: Inputs): Loaded {
  const layers = [config === undefined ? emptyLayer() : fileLayer(config), environmentLayer(env)];
  const given = new Map(layers.flatMap((layer) => [...layer.values]));
  if (bind !== undefined) given.set('bind_addr', { raw: bind, source: '--bind' });
  const sourceOf = (key: Key): string => given.get(key)?.source ?? 'default';
  const placed = (key: Key): string => `${key} (${sourceOf(key)})`;

  const problems = layers.flatMap((layer) => layer.problems);
  const values = new Map<Key, unknown>();
  for (const key of KEYS) {
    try {
      values.set(key, TABLE[key].parse(given.get(key)?.raw ?? TABLE[key].default));
    } catch (error) {
      if (!(error instanceof InvalidValue)) throw error;
      problems.push(`${placed(key)}: ${error.message}`);
    }
  }
  const settings = Object.fromEntries(values) as Settings;
  for (const { keys, broken, problem } of RULES) {
    if (!keys.every((key) => values.has(key)) || !broken(settings)) continue;
    const [key, ...others] = keys;
    const context = others.length > 0 ? `; see ${others.map(placed).join(' and ')}` : '';
    problems.push(`${placed(key)}: ${problem}${context}`);
  }
  if (problems.length > 0) throw new SettingsError(problems);
  return { settings, sourceOf };
}
