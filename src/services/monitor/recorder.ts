import { every, MINUTE_MS, type Timer } from '../../util/clock.js';
import { total } from '../../util/counts.js';
import { messageOf } from '../../util/errors.js';
import { readIfPresent, writeAtomically } from '../../util/files.js';
import { PeriodicSave } from '../../util/periodic-save.js';
import type { Host } from '../service.js';
import { History, type Counts } from './history.js';

const RECORD_MS = 5000;

/** Only charts depend on the file, so a damaged one does not stop the start. */
export async function loadHistory({ log }: Host, path: string): Promise<History> {
  try {
    const stored = await readIfPresent(path);
    if (stored) return History.decode(new TextDecoder().decode(stored));
  } catch (error) {
    log.warn({ path, cause: messageOf(error) }, "the charts' history is skipped");
  }
  return new History();
}

/** Feeds the history from the daemon's running totals, and saves it once a minute and at the stop. */
export class Recorder {
  readonly #host: Host;
  readonly #history: History;
  readonly #saver: PeriodicSave;
  readonly #timer: Timer;
  #recorded: Counts = { bytes: 0, circuits: 0, refusals: 0 };
  #isChanged = false;

  constructor(host: Host, history: History, path: string) {
    this.#host = host;
    this.#history = history;
    this.#timer = every(host.clock, RECORD_MS, () => this.record());
    const write = async (): Promise<void> => {
      const recorded = this.#recorded;
      await writeAtomically(path, history.encode());
      this.#isChanged = this.#recorded !== recorded;
    };
    const file = { path, content: "the charts' history", isDirty: () => this.#isChanged, write };
    this.#saver = new PeriodicSave(host.clock, host.problems, file, MINUTE_MS);
  }

  record(): void {
    const { clock, relay, activity } = this.#host;
    const before = this.#recorded;
    const now = {
      bytes: relay.budget.totalBytes,
      circuits: activity.servedByType.connect,
      refusals: total(activity.refusals),
    };
    const rise = {
      bytes: now.bytes - before.bytes,
      circuits: now.circuits - before.circuits,
      refusals: now.refusals - before.refusals,
    };
    if (total(rise) === 0) return;
    this.#history.add(clock.wallMs(), rise);
    this.#recorded = now;
    this.#isChanged = true;
  }

  stop(): Promise<void> {
    this.#timer.cancel();
    this.record();
    return this.#saver.stop();
  }
}
