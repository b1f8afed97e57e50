import { setImmediate } from 'node:timers/promises';

/** Closing this many sockets, or removing this many records, takes a few milliseconds. */
const COUNTED_PER_SLICE = 200;
/** An item that is passed over costs about a tenth as much. */
const VISITED_PER_SLICE = 2000;

/**
 * Visits many items without holding up the event loop, and counts those for which `visit` returns true.
 * Other work runs between slices, so `visit` must check that its item is still there.
 */
export async function countInSlices<T>(
  items: Iterable<T>,
  visit: (item: T) => boolean,
): Promise<number> {
  let [count, sliceShare] = [0, 0];
  for (const item of items) {
    const isCounted = visit(item);
    if (isCounted) count++;
    sliceShare += 1 / (isCounted ? COUNTED_PER_SLICE : VISITED_PER_SLICE);
    if (sliceShare < 1) continue;
    sliceShare = 0;
    await setImmediate();
  }
  return count;
}
