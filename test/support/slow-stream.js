// Two sessions over slow links, on a fake clock. There is no TLS, so nothing in it takes real time.
import { Session } from '#dist/client/stream/session.js';
import { SlowLink, newPipe } from './pipe.js';

const BLOCK = Buffer.alloc(256 * 1024);
const nextTick = () => new Promise((resolve) => process.nextTick(resolve));

export const linkPair = (clock, bytesPerSecond, roundTripMs) =>
  [0, 1].map(() => new SlowLink(clock, { bytesPerSecond, delayMs: roundTripMs / 2 }));

/** `addPath(route)` gives both ends a new path over `links`. The kernels take 4 MiB, as they do. */
export function sessionPair(clock, links, tampers) {
  const sessions = ['caller', 'host'].map((role) => new Session(clock, role, {}));
  function addPath(route = 'relay:1') {
    const ends = newPipe({ links, tampers, queueBytes: 4 << 20 });
    for (const [side, session] of sessions.entries())
      session.attach({ socket: ends[side] }, { direct: false, route }, 0);
    return ends;
  }
  for (const { stream } of sessions) stream.resume();
  return { sessions, addPath, ends: addPath() };
}

/** Writes without end. */
export function fill({ stream }) {
  const more = () => {
    while (stream.room > 0) stream.write(BLOCK.subarray(0, stream.room));
  };
  stream.on('room', more);
  more();
}

export async function pass(clock, ms) {
  const stepMs = Math.min(50, Math.max(2, ms / 2000));
  for (let leftMs = ms; leftMs > 0; leftMs -= stepMs) {
    clock.advance(Math.min(stepMs, leftMs));
    await nextTick();
  }
}

/** Resolves to the rate at which `to` receives during `ms`, and the median round trip of pings from `from`. */
export async function measure(clock, [from, to], ms) {
  const [before, trips] = [to.bytesRead, []];
  for (let i = 0; i < 21; i++) {
    const sentMs = clock.monotonicMs();
    trips.push(Infinity);
    from.path.ping(() => (trips[i] = clock.monotonicMs() - sentMs));
    await pass(clock, ms / 21);
  }
  return {
    bytesPerSecond: ((to.bytesRead - before) * 1000) / ms,
    roundTripMs: trips.sort((a, b) => a - b)[10],
  };
}
