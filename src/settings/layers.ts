// Reads the file and the environment into raw values, each with the place where it was set.
import { readFileSync } from 'node:fs';
import { closest } from 'fastest-levenshtein';
import { TomlError, parse } from 'smol-toml';
import { messageOf } from '../base/errors.js';
import { ENV_PREFIX, KEYS, isKey, variableOf, type Key } from './table.js';

export interface Layer {
  readonly values: Map<Key, { readonly raw: unknown; readonly source: string }>;
  readonly problems: string[];
}

/** The Java peer's own variables share the prefix. */
const JAVA_PEER = /^(ENDPOINTS|FANOUT|SWEEP_SECONDS)$/;
/** Injected for any Kubernetes Service whose name starts with nodera-rendezvous. */
const KUBERNETES = /(^|_)(SERVICE_HOST|SERVICE_PORT(_.+)?|PORT|PORT_\d+_TCP(_.+)?)$/;

export const emptyLayer = (): Layer => ({ values: new Map(), problems: [] });

export function fileLayer(path: string): Layer {
  const layer = emptyLayer();
  let document: Record<string, unknown> = {};
  let content = '';
  try {
    content = new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(path));
    document = parse(content, { integersAsBigInt: 'asNeeded' });
  } catch (error) {
    layer.problems.push(`${path}: ${whyUnreadable(error, content)}`);
  }
  for (const [name, raw] of Object.entries(document)) {
    if (isKey(name)) {
      layer.values.set(name, { raw, source: path });
    } else if (typeof raw === 'object' && !Array.isArray(raw) && !(raw instanceof Date)) {
      layer.problems.push(`[${name}] (${path}): settings stand at the top level, in no section`);
    } else {
      const nearest = closest(name.toLowerCase(), KEYS);
      layer.problems.push(`${name} (${path}): no such setting; did you mean ${nearest}?`);
    }
  }
  return layer;
}

function whyUnreadable(error: unknown, content: string): string {
  if (error instanceof TomlError) {
    const line = content.split('\n')[error.line - 1] ?? '';
    const isPasted = /[^\t -~]/.test(line.replace(/\r$|#[^\r]*/g, ''));
    const hint = isPasted
      ? '; the line has a curly quote or an invisible character, so retype it'
      : '';
    // The rest of the message quotes the lines around the fault, which may hold a secret.
    return `line ${error.line}, column ${error.column}: ${error.message.replace(/\n.*/s, '')}${hint}`;
  }
  return error instanceof TypeError
    ? 'is not UTF-8 text; save it as UTF-8'
    : `cannot be read: ${messageOf(error)}`;
}

export function environmentLayer(env: NodeJS.ProcessEnv): Layer {
  const layer = emptyLayer();
  for (const [name, raw] of Object.entries(env)) {
    if (!name.startsWith(ENV_PREFIX)) continue;
    const suffix = name.slice(ENV_PREFIX.length);
    const key = KEYS.find((candidate) => variableOf(candidate) === name);
    if (key) {
      layer.values.set(key, { raw, source: name });
    } else if (
      !JAVA_PEER.test(suffix) &&
      !(env.KUBERNETES_SERVICE_HOST && KUBERNETES.test(suffix))
    ) {
      const nearest = closest(name.toUpperCase(), KEYS.map(variableOf));
      layer.problems.push(`${name} (environment): no such setting; did you mean ${nearest}?`);
    }
  }
  return layer;
}
