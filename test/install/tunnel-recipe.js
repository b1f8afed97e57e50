import { readFileSync } from 'node:fs';
import { inProject } from '../support/binary.js';

/** Gives the first code block of docs/tunnel.md that holds `text`. */
export function tunnelRecipe(text) {
  const page = readFileSync(inProject('docs/tunnel.md'), 'utf8');
  const blocks = [...page.matchAll(/^```\w*\n(.*?)^```/gms)].map(([, block]) => block);
  const found = blocks.find((block) => block.includes(text));
  if (!found) throw new Error(`docs/tunnel.md has no code block with "${text}"`);
  return found;
}
