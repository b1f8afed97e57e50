// Reads the file and the environment into raw values, each with the place where it was set.
import { readFileSync } from 'node:fs';
import { closest } from 'fastest-levenshtein';
import { TomlError, parse } from 'smol-toml';
import { messageOf } from '../util/errors.js';
import { fileVariablesOf, variableOf, type Schema } from './schema.js';

export interface Layer {
  readonly values: Map<string, { readonly raw: unknown; readonly source: string }>;
  readonly problems: string[];
}

/** Kubernetes injects these for every Service, and a Service may be named after the program. */
const KUBERNETES = /(^|_)(SERVICE_HOST|SERVICE_PORT(_.+)?|PORT|PORT_\d+_TCP(_.+)?)$/;

const NOT_UTF8 = 'is not UTF-8 text; save it as UTF-8';

export const emptyLayer = (): Layer => ({ values: new Map(), problems: [] });

const readText = (path: string): string =>
  new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(path));

export function fileLayer({ table }: Schema, path: string): Layer {
  const layer = emptyLayer();
  let document: Record<string, unknown> = {};
  let content = '';
  try {
    content = readText(path);
    document = parse(content, { integersAsBigInt: 'asNeeded' });
  } catch (error) {
    layer.problems.push(`${path}: ${whyUnreadable(error, content)}`);
  }
  for (const [name, raw] of Object.entries(document)) {
    if (Object.hasOwn(table, name)) {
      layer.values.set(name, { raw, source: path });
    } else if (typeof raw === 'object' && !Array.isArray(raw) && !(raw instanceof Date)) {
      layer.problems.push(`[${name}] (${path}): settings stand at the top level, in no section`);
    } else {
      const nearest = closest(name.toLowerCase(), Object.keys(table));
      layer.problems.push(`${name} (${path}): no such setting; did you mean ${nearest}?`);
    }
  }
  return layer;
}

function whyUnreadable(error: unknown, content: string): string {
  if (error instanceof TomlError) {
    const line = content.split('\n')[error.line - 1] ?? '';
    const isPasted = /[^\t -~]/.test(line.replace(/\r$|#[^\r]*/g, ''));
    let hint = '';
    if (/^[^=]+=\s*[\d_.]+\s*[a-z]/i.test(line))
      hint = '; a value with a unit needs quotes, as in "400GB"';
    if (/^[^=]+=\s*[a-z/]/i.test(line))
      hint = '; text needs quotes, and true and false are lower-case';
    if (isPasted) hint = '; the line has a curly quote or an invisible character, so retype it';
    // The rest of the message quotes the lines around the fault, which may hold a secret.
    return `line ${error.line}, column ${error.column}: ${error.message.replace(/\n.*/s, '')}${hint}`;
  }
  return error instanceof TypeError ? NOT_UTF8 : `cannot be read: ${messageOf(error)}`;
}

/** Docker's env files, among others, keep the quotes around a value. */
export const unquoted = (value = ''): string => value.trim().replace(/^(["'])(.*)\1$/s, '$2');

export function environmentLayer(schema: Schema, env: NodeJS.ProcessEnv): Layer {
  const layer = emptyLayer();
  const keys = new Map(Object.keys(schema.table).map((key) => [variableOf(schema, key), key]));
  const secretKeys = fileVariablesOf(schema);
  for (const [name, raw] of Object.entries(env)) {
    if (!name.startsWith(schema.envPrefix)) continue;
    const suffix = name.slice(schema.envPrefix.length);
    const isInjected = env.KUBERNETES_SERVICE_HOST && KUBERNETES.test(suffix);
    const key = keys.get(name);
    const secretKey = secretKeys.get(name);
    if (key) {
      // Keep a value already read from NAME_FILE, so that an empty NAME does not overwrite it.
      if (!layer.values.has(key)) layer.values.set(key, { raw: unquoted(raw), source: name });
    } else if (secretKey) {
      if (unquoted(raw)) addSecret(layer, secretKey, name, env);
    } else if (keys.has(name.replace(/_FILE$/, ''))) {
      layer.problems.push(`${name} (environment): only a secret setting can be read from a file`);
    } else if (!isInjected && !schema.foreignVariables.test(suffix)) {
      const nearest = closest(name.toUpperCase(), [...keys.keys()]);
      layer.problems.push(`${name} (environment): no such setting; did you mean ${nearest}?`);
    }
  }
  for (const [key, { alias }] of Object.entries(schema.table)) {
    const raw = alias && unquoted(env[alias]);
    if (raw && !layer.values.has(key)) layer.values.set(key, { raw, source: alias });
  }
  return layer;
}

function addSecret(layer: Layer, key: string, name: string, env: NodeJS.ProcessEnv): void {
  const path = unquoted(env[name]);
  const twin = name.replace(/_FILE$/, '');
  const refuse = (cause: string): void => void layer.problems.push(`${key} (${name}): ${cause}`);
  if (unquoted(env[twin])) refuse(`${twin} is set too; unset one of them`);
  try {
    const raw = unquoted(readText(path));
    if (raw) layer.values.set(key, { raw, source: name });
    else refuse('the file is empty');
  } catch (error) {
    // Report only the code. The message quotes the path, and the operator may have put the secret there by mistake.
    const { code } = error as NodeJS.ErrnoException;
    refuse(`the file ${error instanceof TypeError ? NOT_UTF8 : `cannot be read: ${String(code)}`}`);
  }
}
