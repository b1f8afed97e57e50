import { createReadStream } from 'node:fs';
import { chmod, rm, stat, writeFile } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { pause, type Clock } from '../base/clock.js';
import { StartError, ignore, messageOf } from '../base/errors.js';
import { replaceFile } from '../base/files.js';
import type { Logger } from '../observe/log.js';
import type { Settings } from '../settings/table.js';
import { PROGRAM, VERSION } from '../version.js';
import { ReleaseFeed, gather } from './release-feed.js';
import { isOlder, tryOut, versionOf } from './release-trial.js';

/** The first look comes early, but not at once: a daemon in a restart loop must not hammer a feed. */
const FIRST_CHECK_MS = 60_000;

const digestOf = async (file: string): Promise<string> =>
  (await gather(createReadStream(file), Infinity)).digest;

/** Replaces the single-file form of the daemon with newer signed releases. */
export class Updater {
  readonly #settings: Settings;
  readonly #log: Logger;
  readonly #feed: ReleaseFeed;
  readonly #file: string;
  readonly #staged: string;
  /** Digests not worth fetching: the running file's, and those found to be older. */
  readonly #known = new Set<string>();
  #stagedDigest = '';

  private constructor(file: string, settings: Settings, log: Logger) {
    const { update_feed_base_url: url, update_release_public_key: key } = settings;
    this.#settings = settings;
    this.#log = log;
    this.#feed = new ReleaseFeed(url, key, `${PROGRAM}-${settings.update_channel}.mjs`);
    this.#file = file;
    this.#staged = join(dirname(file), `.${basename(file)}.${process.pid}.mjs`);
  }

  /** `file` is the running program, where that is a single file. */
  static async create(file: string | undefined, settings: Settings, log: Logger): Promise<Updater> {
    const refusal = 'this daemon cannot replace itself';
    if (!file) {
      throw new StartError(
        `${refusal}: only the single file from "npm run release" can`,
        'update_channel',
      );
    }
    const updater = new Updater(file, settings, log);
    try {
      await writeFile(updater.#staged, '');
      await rm(updater.#staged);
    } catch (error) {
      throw new StartError(
        `${refusal}: ${dirname(file)} is not writable (${messageOf(error)})`,
        'update_channel',
      );
    }
    updater.#known.add(await digestOf(file));
    return updater;
  }

  /** Resolves once a release is verified, tried and ready beside the running file. */
  async awaitRelease(clock: Clock): Promise<void> {
    const intervalMs = this.#settings.update_check_interval_seconds * 1000;
    let lastCause = '';
    for (let delayMs = Math.min(intervalMs, FIRST_CHECK_MS); ; delayMs = intervalMs) {
      await pause(clock, delayMs);
      try {
        if (await this.#stage()) return;
        lastCause = '';
      } catch (error) {
        await this.discard();
        const cause = messageOf(error);
        if (cause !== lastCause) this.#log.warn({ cause }, 'not updating');
        lastCause = cause;
      }
    }
  }

  /** A failure is only logged: by now the daemon has drained, and must be restarted either way. */
  async install(): Promise<void> {
    try {
      if ((await digestOf(this.#staged)) !== this.#stagedDigest)
        throw new Error('it has changed on disk');
      await replaceFile(this.#staged, this.#file);
      this.#log.info('the release is installed');
    } catch (error) {
      this.#log.error({ cause: messageOf(error) }, 'the release could not be installed');
    }
  }

  async discard(): Promise<void> {
    await rm(this.#staged, { force: true }).catch(ignore);
  }

  async #stage(): Promise<boolean> {
    const digest = await this.#feed.signedDigest();
    if (this.#known.has(digest)) return false;
    await writeFile(this.#staged, await this.#feed.release(digest), { flush: true });
    await chmod(this.#staged, (await stat(this.#file)).mode);
    const version = await versionOf(this.#staged);
    if (isOlder(version, VERSION)) {
      this.#known.add(digest);
      throw new Error(`the feed offers ${version}, which is older than ${VERSION}`);
    }
    await tryOut(this.#staged, process.argv.slice(2));
    this.#stagedDigest = digest;
    this.#log.info({ version }, 'a release is ready');
    return true;
  }
}
