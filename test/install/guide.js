import { readFileSync } from 'node:fs';
import { inProject } from '../support/binary.js';

/** Gives the code blocks under one heading of SELF-HOSTING.md, as a list for each language. */
export function recipe(heading) {
  const guide = readFileSync(inProject('SELF-HOSTING.md'), 'utf8');
  const section = guide.split(/^#{2,} /m).find((text) => text.startsWith(`${heading}\n`));
  const blocks = {};
  for (const [, language, text] of section.matchAll(/^```(\w+)\n(.*?)^```/gms))
    (blocks[language] ??= []).push(text);
  return blocks;
}
