import { StartError, messageOf } from '../base/errors.js';
import { readIfPresent, writeAtomically } from '../base/files.js';
import { Identity } from '../wire/identity.js';

/** A damaged file is left alone: a new identity would orphan this relay's standing with trackers. */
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
