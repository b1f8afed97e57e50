export const PROGRAM = 'nodera-rendezvous';
/** Held to package.json by a test; a literal, so that no start has to read that file. */
export const VERSION = '1.0.0';
