import { MessageChannel } from 'node:worker_threads';

/** Below this, freeing by hand costs more than it saves. */
const WORTH_FREEING_BYTES = 32 * 1024;

const { port1: nowhere } = new MessageChannel();
nowhere.close();

/**
 * Frees a large chunk's memory now, which leaves it and every view of it empty. Node allocates each
 * read anew; freed at once, the same cache-warm block serves the next, and no collection is needed.
 * Transferring to a closed port is the way that Node 20 offers to do this.
 */
export function free({ buffer, length }: Buffer): void {
  // A chunk that is only part of its memory shares that with others.
  if (length < WORTH_FREEING_BYTES || length !== buffer.byteLength) return;
  nowhere.postMessage(0, [buffer as ArrayBuffer]);
}
