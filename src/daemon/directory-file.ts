// Keeps the directory across a clean restart, because a Java peer registers only every 150 s or so.
// The file is MAGIC and then batches, each a u32 length and an encrypted `Batch` in V8's serialization.
import { rm } from 'node:fs/promises';
import { deserialize, serialize } from 'node:v8';
import type { DirectoryUpdate } from '../directory/replica.js';
import type { Core } from '../services/service.js';
import { decrypt, encrypt } from '../util/cipher.js';
import { messageOf } from '../util/errors.js';
import { readIfPresent, writeAtomically } from '../util/files.js';
import { sized } from '../wire/bytes.js';

/** The last byte is the format's version. */
const MAGIC = Buffer.from('NRDIR\x01');
const KEY_PURPOSE = 'saved directory';
const UPDATES_PER_BATCH = 1000;

interface Batch {
  /** The wall time from which each update's `lifeMs` counts. */
  readonly savedAtMs: number;
  readonly updates: readonly DirectoryUpdate[];
  /** Shows that the file was not cut short. */
  readonly isLast: boolean;
}

export async function saveDirectory(core: Core, path: string): Promise<void> {
  const { records, bindings, departures } = core.directory.sizes;
  if (bindings + departures === 0) return;
  try {
    await writeAtomically(path, encodeFile(core));
    core.log.info({ records }, 'the directory is saved');
  } catch (error) {
    core.log.warn({ path, cause: messageOf(error) }, 'the directory cannot be saved');
  }
}

/** Loads the file and deletes it, so that a start after a later crash does not load stale records. */
export async function restoreDirectory(core: Core, path: string): Promise<void> {
  const { clock, directory, identity, log } = core;
  try {
    const file = await readIfPresent(path);
    if (!file) return;
    await rm(path);
    for (const { savedAtMs, updates } of decodeFile(file, identity.derive(KEY_PURPOSE))) {
      const ageMs = Math.max(0, clock.wallMs() - savedAtMs);
      for (const update of updates) directory.replica.restore(update, ageMs);
    }
    log.info({ records: directory.sizes.records }, 'the directory is restored');
  } catch (error) {
    log.warn({ path, cause: messageOf(error) }, 'the saved directory is skipped');
  }
}

function* encodeFile({ clock, directory, identity }: Core): Iterable<Buffer> {
  const key = identity.derive(KEY_PURPOSE);
  const updates: DirectoryUpdate[] = [];
  const takeBatch = (isLast: boolean): Buffer => {
    const batch: Batch = { savedAtMs: clock.wallMs(), updates: updates.splice(0), isLast };
    return sized(encrypt(key, serialize(batch)));
  };
  yield MAGIC;
  for (const update of directory.replica.updates(Infinity)) {
    if (update && updates.push(update) === UPDATES_PER_BATCH) yield takeBatch(false);
  }
  yield takeBatch(true);
}

/** Checks the whole file before it yields a batch. It decrypts twice, rather than hold a second copy. */
function* decodeFile(file: Buffer, key: Buffer): Iterable<Batch> {
  if (!file.subarray(0, MAGIC.length).equals(MAGIC)) throw new Error('its format is not known');
  let last: Buffer | undefined;
  for (const plaintext of decryptBatches(file, key)) last = plaintext;
  if (!last || !(deserialize(last) as Batch).isLast) throw new Error('it is cut short');
  for (const plaintext of decryptBatches(file, key)) yield deserialize(plaintext) as Batch;
}

function* decryptBatches(file: Buffer, key: Buffer): Iterable<Buffer> {
  for (let rest = file.subarray(MAGIC.length); rest.length >= 4;) {
    const end = 4 + rest.readUInt32BE();
    const plaintext = decrypt(key, rest.subarray(4, end));
    if (!plaintext) throw new Error('it is damaged, or was saved under another identity');
    yield plaintext;
    rest = rest.subarray(end);
  }
}
