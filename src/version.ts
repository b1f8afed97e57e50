export const PROGRAM = 'nodera-rendezvous';
export const ENV_PREFIX = 'NODERA_RENDEZVOUS_';
/** A literal, so that no start has to read package.json. A test keeps the two equal. */
export const VERSION = '1.0.0';

/** Only the release script defines this. */
declare const IS_BUNDLE: true | undefined;
/** The path of the running program, where that is one self-contained file. */
export const SINGLE_FILE = typeof IS_BUNDLE === 'undefined' ? undefined : import.meta.filename;
