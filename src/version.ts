import { readFileSync } from 'node:fs';

export const PROGRAM = 'nodera-rendezvous';
export const ENV_PREFIX = 'NODERA_RENDEZVOUS_';
/** A literal, so that no start has to read package.json. A test keeps the two equal. */
export const VERSION = '2.0.0';

/** Only the release script defines this. */
declare const IS_BUNDLE: true | undefined;
/** The path of the running program, where that is one self-contained file. */
export const SINGLE_FILE = typeof IS_BUNDLE === 'undefined' ? undefined : import.meta.filename;

/** The release script defines this for the single file. */
declare const BUILD_COMMIT: string | undefined;
/** The short hash of the commit that was built. It is undefined for a build outside a git clone. */
export const COMMIT = typeof BUILD_COMMIT === 'undefined' ? commitOfBuild() : BUILD_COMMIT;

/** `npm run build` writes the file, and the npm package carries it. */
function commitOfBuild(): string | undefined {
  if (SINGLE_FILE) return undefined;
  try {
    return readFileSync(new URL('commit.txt', import.meta.url), 'utf8').trim() || undefined;
  } catch {
    return undefined;
  }
}
