import { createReadStream } from 'node:fs';
import { chmod, rm, stat, writeFile } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import type { Timer } from '../../util/clock.js';
import { StartError, ignore, messageOf } from '../../util/errors.js';
import { replaceFile } from '../../util/files.js';
import { PROGRAM, SINGLE_FILE, VERSION } from '../../version.js';
import type { DrainReason, Host, Service } from '../service.js';
import { ReleaseFeed, readAndHash } from './release-feed.js';
import { isOlder, tryOut, versionOf } from './release-trial.js';
import type { Settings } from './settings.js';

const NOT_UPDATING = {
  code: 'not-updating',
  text: 'not updating',
  cure: 'Check update_feed_base_url and update_release_public_key. The relay keeps trying.',
};
/** The first check is delayed, so that a daemon in a restart loop does not hammer the feed. */
const FIRST_CHECK_MS = 60_000;

const digestOf = async (file: string): Promise<string> =>
  (await readAndHash(createReadStream(file), Infinity)).digest;

const stagedPathOf = (file: string): string =>
  join(dirname(file), `.${basename(file)}.${process.pid}.mjs`);

export async function startUpdater(host: Host, settings: Settings): Promise<Service> {
  const refusal = (why: string): StartError =>
    new StartError(`this daemon cannot replace itself: ${why}`, 'update_channel');
  if (!SINGLE_FILE) throw refusal('only the single file from "npm run release" can');
  try {
    await writeFile(stagedPathOf(SINGLE_FILE), '');
    await rm(stagedPathOf(SINGLE_FILE));
  } catch (error) {
    throw refusal(`${dirname(SINGLE_FILE)} is not writable (${messageOf(error)})`);
  }
  return new Updater(host, settings, SINGLE_FILE, await digestOf(SINGLE_FILE));
}

/** Checks the feed, and drains the daemon once a release is verified, tried and ready to install. */
class Updater implements Service {
  readonly #host: Host;
  readonly #feed: ReleaseFeed;
  readonly #intervalMs: number;
  readonly #file: string;
  readonly #staged: string;
  /** Digests not worth fetching: the running file's, and those found to be older. */
  readonly #known: Set<string>;
  #stagedDigest = '';
  #lastCause = '';
  #nextCheck: Timer;
  #stopReason: DrainReason | undefined;

  constructor(host: Host, settings: Settings, file: string, digest: string) {
    const { update_feed_base_url: url, update_release_public_key: key } = settings;
    this.#host = host;
    this.#feed = new ReleaseFeed(host.clock, url, key, `${PROGRAM}-${settings.update_channel}.mjs`);
    this.#intervalMs = settings.update_check_interval_seconds * 1000;
    this.#file = file;
    this.#staged = stagedPathOf(file);
    this.#known = new Set([digest]);
    this.#nextCheck = this.#checkIn(Math.min(this.#intervalMs, FIRST_CHECK_MS));
  }

  drain(reason: DrainReason): void {
    this.#stopReason = reason;
    this.#nextCheck.cancel();
  }

  async stop(): Promise<void> {
    this.drain(this.#stopReason ?? 'shutdown');
    if (this.#stopReason === 'update') await this.#install();
    await this.#discard();
  }

  #checkIn(delayMs: number): Timer {
    return this.#host.clock.after(delayMs, () => void this.#check());
  }

  async #check(): Promise<void> {
    try {
      if (await this.#stage()) this.#host.drain('update');
      this.#host.problems.clear(NOT_UPDATING, 'the feed can be followed again');
    } catch (error) {
      await this.#discard();
      const cause = messageOf(error);
      // `raise` does not log a problem that is already listed, so clear it first when the cause changes.
      if (cause !== this.#lastCause) this.#host.problems.clear(NOT_UPDATING);
      this.#host.problems.raise({ ...NOT_UPDATING, cause });
      this.#lastCause = cause;
    }
    if (!this.#stopReason) this.#nextCheck = this.#checkIn(this.#intervalMs);
  }

  /** A failure is only logged: by now the daemon has drained, and must be restarted either way. */
  async #install(): Promise<void> {
    try {
      const isIntact = (await digestOf(this.#staged)) === this.#stagedDigest;
      if (!isIntact) throw new Error('it has changed on disk');
      await replaceFile(this.#staged, this.#file);
      this.#host.log.info('the release is installed');
    } catch (error) {
      this.#host.log.error({ cause: messageOf(error) }, 'the release could not be installed');
    }
  }

  async #discard(): Promise<void> {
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
    this.#host.log.info({ version }, 'a release is ready');
    return true;
  }
}
