import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';

/** Refuses to go on outside a new network namespace, and brings that one's loopback up. */
export function enterOwnNetwork(script) {
  const linksUp = execFileSync('ip', ['-o', 'link', 'show', 'up']);
  assert.equal(linksUp.length, 0, `run it as "npm run ${script}"`);
  execFileSync('ip', ['link', 'set', 'lo', 'up']);
}
