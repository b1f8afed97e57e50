// What an operator does on the host, and what can befall the data folder there.
import assert from 'node:assert/strict';
import { readFileSync, readdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execute, launch, scratch } from '../../support/binary.js';
import { until } from '../../support/wait.js';
import { hashOf } from './data.js';
import { NODUS } from './relay.js';

const PAGE_BYTES = 4096;

export const databaseIn = (dir) => join(dir, 'relay.db');

/** Runs a command that must succeed, and resolves to what it printed. */
export async function command({ dataDir }, ...args) {
  const { code, stdout, stderr } = await execute(NODUS, [...args, '--data-dir', dataDir]);
  assert.equal(code, 0, `${args[0]}: ${stderr}`);
  return stdout;
}

/** Stops the relay for a command, and starts it again. */
export async function commandWhileStopped(site, ...args) {
  await site.program.stop();
  const printed = await command(site, ...args);
  await site.boot();
  return printed;
}

/** Resolves to the folder of a new backup. */
export async function backUp(t, site) {
  const folder = join(scratch(t), 'backup');
  await command(site, 'backup', folder);
  return folder;
}

/** Starts a relay, and stops it again if it comes to listen. */
export async function tryStart(t, args, options) {
  const program = launch(t, [NODUS, '--bind', '127.0.0.1:0', ...args], options);
  const hasStarted = () => program.stdout.includes('listening on');
  await until(() => hasStarted() || program.child.exitCode !== null);
  return { hasStarted: hasStarted(), code: await program.stop(), stderr: program.stderr };
}

/** The hash of each file under `dir`, by its path. Locks hold no data, and are left out. */
export const contentsOf = (dir) =>
  Object.fromEntries(
    readdirSync(dir, { recursive: true })
      .filter((path) => statSync(join(dir, path)).isFile() && !path.endsWith('.lock'))
      .map((path) => [path, hashOf(readFileSync(join(dir, path)))]),
  );

/** Overwrites, in place, each page of the database that holds `text`. */
export function spoilPagesWith(dir, text) {
  const bytes = readFileSync(databaseIn(dir));
  assert.ok(bytes.includes(text), `no page holds ${text}`);
  for (let at = 0; at < bytes.length; at += PAGE_BYTES) {
    const page = bytes.subarray(at, at + PAGE_BYTES);
    if (page.includes(text)) page.fill(0xff);
  }
  writeFileSync(databaseIn(dir), bytes, { flag: 'r+' });
}

const rewrite = (change) => (dir) =>
  writeFileSync(databaseIn(dir), change(readFileSync(databaseIn(dir))));

/** Ways to leave the database in a folder unusable. */
export const MISHAPS = {
  missing: (dir) => rmSync(databaseIn(dir)),
  empty: rewrite(() => ''),
  overwritten: rewrite((bytes) => bytes.fill('not a database')),
  'cut short': rewrite((bytes) => bytes.subarray(0, bytes.length / 2)),
};
