import { StartError, messageOf } from '../util/errors.js';
import { readIfPresent, writeAtomically } from '../util/files.js';
import { Identity } from '../wire/identity.js';

/** A damaged file is left alone: a new identity would lose this relay's score with trackers. */
export async function loadIdentity(path: string): Promise<Identity> {
  try {
    const stored = await readIfPresent(path);
    if (stored) return Identity.fromBytes(stored);
    const identity = Identity.generate();
    await writeAtomically(path, identity.toBytes());
    return identity;
  } catch (error) {
    const cure =
      error instanceof RangeError ? '. Restore it, or remove it to get a new identity' : '';
    throw new StartError(`cannot use ${path}: ${messageOf(error)}${cure}`, 'identity_file');
  }
}
