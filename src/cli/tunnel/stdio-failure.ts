import { causeOf } from '../../tunnel/causes.js';
import type { Link, Observer } from '../../tunnel/events.js';
import { systemClock, waitUntil } from '../../util/clock.js';

/** How long the next call may take to show why the host has closed the stream. */
const NEXT_CALL_MS = 1500;

/** With --stdio nothing is printed on the way, so this keeps what would explain a failure. */
export class StdioFailure implements Observer {
  #link: Link | undefined;
  #notice: string | undefined;

  linked(link: Link): void {
    this.#link = link;
    this.#notice = undefined;
    link.stream.on('path', () => (this.#notice = undefined));
  }

  notice(text: string): void {
    this.#notice = text;
  }

  /** A guest who has been removed learns that only from the next call. */
  async cause(): Promise<string> {
    const link = this.#link;
    const fault = link?.stream.errored;
    if (fault)
      await waitUntil(systemClock, NEXT_CALL_MS, () => !!this.#notice || this.#link !== link);
    return this.#notice ?? (fault ? causeOf(fault) : 'it was reset');
  }
}
