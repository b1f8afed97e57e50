export const PROGRAM = 'nodera-rendezvous';
/** Held to package.json by a test; a literal, so that no start has to read that file. */
export const VERSION = '1.0.0';

/** Defined by the release script alone. */
declare const IS_BUNDLE: true | undefined;
/** The path of the running program, where that is one self-contained file. */
export const SINGLE_FILE = typeof IS_BUNDLE === 'undefined' ? undefined : import.meta.filename;
