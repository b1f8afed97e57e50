import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';

export const findProgram = (...names) =>
  [...process.env.PATH.split(delimiter), '/usr/sbin']
    .flatMap((dir) => names.map((name) => join(dir, name)))
    .find((path) => existsSync(path));

/** Test options that skip, visibly, where `have` is false. CI runs with skips as failures. */
export const unless = (have, why) => (have ? {} : { skip: why });

/** Each argument is a program, or a list of programs of which any will do. */
export function needs(...programs) {
  const missing = programs.map((names) => [names].flat()).filter((names) => !findProgram(...names));
  return unless(missing.length === 0, `needs ${missing.map((n) => n.join(' or ')).join(', ')}`);
}

export const onLinux = unless(process.platform === 'linux', 'needs Linux');
