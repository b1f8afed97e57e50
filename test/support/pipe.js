import { Duplex } from 'node:stream';

/**
 * Returns the two ends of an in-memory connection. Each `tamper(chunk, wire)`, one for each direction,
 * returns the chunks to deliver instead. It may call `wire.cut()`, or `wire.toSender(chunk)`.
 */
export function newPipe(tampers = []) {
  const hasEnded = [false, false];
  const deliver = (to, chunk) =>
    setImmediate(() => {
      if (ends[to].destroyed || hasEnded[to]) return;
      hasEnded[to] = chunk === null;
      ends[to].push(chunk);
    });
  const ends = [0, 1].map((side) => {
    const wire = {
      cut: () => setImmediate(() => ends.forEach((end) => end.destroy())),
      toSender: (chunk) => deliver(side, chunk),
    };
    const pass = (chunk) => {
      const passed = tampers[side] ? tampers[side](chunk, wire) : [chunk];
      for (const each of passed) if (each?.length !== 0) deliver(1 - side, each);
    };
    return new Duplex({
      read() {},
      write: (chunk, _encoding, done) => done(pass(Buffer.from(chunk))),
      final: (done) => done(pass(null)),
      destroy(error, done) {
        if (!this.writableFinished) pass(null);
        done(error);
      },
    }).on('error', () => {});
  });
  return ends;
}

/** What each fault does with the chunk in which it strikes, split at the chosen byte. */
const FAULTS = {
  cut(before, _after, wire) {
    wire.cut();
    return [before];
  },
  end: (before) => [before, null],
  stall: (before) => [before],
  repeat: (before, after) => [before, before, after],
  skip: (before, after) => [before, after.subarray(1)],
  flip: (before, after) => [before, after.fill(after[0] ^ 1, 0, 1)],
  reflect(before, after, wire) {
    wire.toSender(after);
    return [before, after];
  },
};
export const FAULT_NAMES = Object.keys(FAULTS);

/** Returns a `tamper` that strikes once, after `atByte` bytes. */
export function faultAt(name, atByte) {
  let left = atByte;
  return (chunk, wire) => {
    if (left < 0) return ['cut', 'end', 'stall'].includes(name) ? [] : [chunk];
    const at = left;
    left -= chunk?.length ?? 0;
    return left < 0 ? FAULTS[name](chunk.subarray(0, at), chunk.subarray(at), wire) : [chunk];
  };
}
