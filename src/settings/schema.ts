// How a part of a program declares its settings.
import type { Parser } from './values.js';

export interface Setting<T> {
  readonly parse: Parser<T>;
  readonly default: T;
  /** The value is never printed. */
  readonly secret?: true;
  /** A reload leaves the value as it is. */
  readonly restart?: true;
  /** Marks an access list. It is an error for an empty variable to override a list in the file. */
  readonly access?: true;
  /** Another environment variable, without the prefix, that sets it. The prefixed variable wins. */
  readonly alias?: string;
}

export const RESTART = { restart: true } as const;
export const ACCESS = { access: true } as const;
export const SECRET = { restart: true, secret: true } as const;

export const setting = <T>(
  parse: Parser<T>,
  fallback: NoInfer<T>,
  traits: Pick<Setting<T>, 'secret' | 'restart' | 'access' | 'alias'> = {},
): Setting<T> => ({ parse, default: fallback, ...traits });

export type SettingsTable = Readonly<Record<string, Setting<unknown>>>;

/** A reload changes this object in place, so read a value at each use rather than keep a copy. */
export type ValuesOf<T extends SettingsTable> = { readonly [K in keyof T]: T[K]['default'] };
export type Values = ValuesOf<SettingsTable>;

/** A condition between settings. It is skipped if any of its keys is invalid or undeclared. */
export interface Rule<S = Values> {
  /** The setting to change, then the others that the rule reads. */
  readonly keys: readonly [string, ...string[]];
  readonly problem: string;
  broken(settings: S): boolean;
}

/** All the settings of one program. */
export interface Schema {
  readonly table: SettingsTable;
  readonly rules: readonly Rule[];
  readonly envPrefix: string;
  /** Matches what follows the prefix in variables that belong to other programs. */
  readonly foreignVariables: RegExp;
}

export const variableOf = ({ envPrefix }: Schema, key: string): string =>
  envPrefix + key.toUpperCase();

/** Maps the name of each variable that names a secret's file to that secret's key. */
export const fileVariablesOf = (schema: Schema): Map<string, string> =>
  new Map(
    Object.keys(schema.table)
      .filter((key) => schema.table[key]?.secret)
      .map((key) => [`${variableOf(schema, key)}_FILE`, key]),
  );

export const brokenRules = ({ rules }: Schema, settings: Values): Rule[] =>
  rules.filter((rule) => rule.keys.every((key) => key in settings) && rule.broken(settings));
