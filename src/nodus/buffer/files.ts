import { randomUUID } from 'node:crypto';
import { createWriteStream, readdirSync } from 'node:fs';
import { open, rm, statfs, type FileHandle } from 'node:fs/promises';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { syncFolder } from '../../util/files.js';
import { Turns } from '../../util/turns.js';
import type { Activity } from '../activity.js';
import { MIB } from '../settings.js';
import { bufferIn } from '../store/data-folder.js';
import { codeOf } from '../store/database.js';

/** Shards leave the lesser of these free on disk, so the database can still record the acks that free space. */
const [RESERVE_BYTES, RESERVE_SHARE] = [64 * MIB, 0.1];
const WRITE_AHEAD_BYTES = MIB;

/**
 * The bytes of buffered shards, a file each. A file is on disk before a location refers to it, and is
 * removed only afterwards, so a crash can leave a spare file but never a missing one.
 */
export class BufferFiles {
  readonly #dir: string;
  readonly #activity: Activity;
  readonly #unwanted = new Set<string>();
  #isHeld = false;
  readonly #removals = new Turns();
  /** What the uploads in progress have still to write. */
  #expectedBytes = 0;

  constructor(dataDir: string, activity: Activity) {
    this.#dir = bufferIn(dataDir);
    this.#activity = activity;
  }

  list(): string[] {
    return readdirSync(this.#dir);
  }

  /** How many more bytes of shards the disk has room for. */
  async roomBytes(): Promise<number> {
    const { bavail, blocks, bsize } = await statfs(this.#dir);
    // Some network and FUSE file systems report no size at all.
    if (blocks === 0) return Infinity;
    return bavail * bsize - Math.min(RESERVE_BYTES, RESERVE_SHARE * blocks * bsize);
  }

  /** Resolves to the new buffer's id once it is on disk, or to undefined if there is no room for it. */
  async write(chunks: AsyncIterable<Buffer>, sizeBytes: number): Promise<string | undefined> {
    const roomBytes = await this.roomBytes();
    if (roomBytes - this.#expectedBytes < sizeBytes) return undefined;
    const id = randomUUID();
    let leftBytes = sizeBytes;
    this.#expectedBytes += leftBytes;
    const arrived = (bytes: number): void => {
      this.#expectedBytes -= bytes;
      leftBytes -= bytes;
    };
    async function* counted(): AsyncGenerator<Buffer> {
      for await (const chunk of chunks) {
        arrived(chunk.length);
        yield chunk;
      }
    }
    const options = { flags: 'wx', mode: 0o600, flush: true, highWaterMark: WRITE_AHEAD_BYTES };
    const file = createWriteStream(join(this.#dir, id), options);
    const closed = new Promise<void>((resolve) => file.once('close', resolve));
    try {
      await pipeline(counted, file);
      await syncFolder(this.#dir);
      return id;
    } catch (error) {
      await closed;
      await this.#unlink(id);
      throw error;
    } finally {
      arrived(leftBytes);
    }
  }

  /** Resolves to undefined if the file has just been removed. */
  async open(id: string): Promise<FileHandle | undefined> {
    try {
      return await open(join(this.#dir, id));
    } catch (error) {
      if (codeOf(error) === 'ENOENT') return undefined;
      throw error;
    }
  }

  /** Deletes these files and any still pending, or postpones that during a `hold`. It never rejects. */
  remove(ids: readonly string[] = []): Promise<void> {
    for (const id of ids) this.#unwanted.add(id);
    return this.#removals.run(async () => {
      for (const id of this.#unwanted) {
        if (this.#isHeld) return;
        this.#unwanted.delete(id);
        await this.#unlink(id);
      }
    });
  }

  /** Postpones all deletions, for a backup, until the returned function is called. */
  hold(): () => void {
    this.#isHeld = true;
    return () => {
      this.#isHeld = false;
      void this.remove();
    };
  }

  async #unlink(id: string): Promise<void> {
    await rm(join(this.#dir, id), { force: true }).catch((error: unknown) =>
      this.#activity.failed('remove', error),
    );
  }
}
