import { Duplex } from 'node:stream';
import { READ_BYTES } from '#dist/net/transport/conn.js';

/** One direction of a slow link, on a fake clock. Pipes may share it, and its figures may be changed at any time. */
export class SlowLink {
  #clock;
  #queue = [];
  #arrivesMs = 0;

  constructor(clock, { bytesPerSecond, delayMs }) {
    Object.assign(this, { bytesPerSecond, delayMs });
    this.#clock = clock;
  }

  /** Sends a chunk in packets, behind all earlier ones. `null` is the end of a stream. */
  send(chunk, arrived) {
    if (this.#queue.push({ chunk, arrived }) === 1) this.#sendPacket();
  }

  #sendPacket() {
    const head = this.#queue[0];
    // A fast link sends a millisecond's packets at once, which saves timers.
    const packet = head.chunk && head.chunk.subarray(0, Math.max(1448, this.bytesPerSecond / 1000));
    this.#clock.after(((packet?.length ?? 0) * 1000) / this.bytesPerSecond, () => {
      const nowMs = this.#clock.monotonicMs();
      this.#arrivesMs = Math.max(this.#arrivesMs, nowMs + this.delayMs);
      this.#clock.after(this.#arrivesMs - nowMs, () => head.arrived(packet));
      head.chunk = head.chunk?.subarray(packet.length);
      if (!head.chunk?.length) this.#queue.shift();
      if (this.#queue.length > 0) this.#sendPacket();
    });
  }
}

const INSTANT = {
  send(chunk, arrived) {
    for (let at = 0; at < (chunk?.length ?? 1); at += READ_BYTES)
      setImmediate(arrived, chunk && chunk.subarray(at, at + READ_BYTES));
  },
};

/**
 * Returns the two ends of an in-memory connection. `links` and `tampers` have an entry for each direction.
 * A write completes once at most `queueBytes` are on the link or wait for the reader, as with a kernel's buffers.
 * Each `tamper(chunk, wire)` returns the chunks to deliver instead. It may call `wire.cut()`, or `wire.toSender(chunk)`.
 */
export function newPipe({ tampers = [], links = [], queueBytes = Infinity, highWaterMark } = {}) {
  const newDirection = (link = INSTANT) => ({ link, arrived: [], bytes: 0, isWanted: true });
  const directions = [newDirection(links[0]), newDirection(links[1])];

  function flush(from) {
    const [direction, reader] = [directions[from], ends[1 - from]];
    while (direction.arrived.length > 0 && (direction.isWanted || reader.destroyed)) {
      const chunk = direction.arrived.shift();
      direction.bytes -= chunk?.length ?? 0;
      if (reader.destroyed && chunk) reader.emit('unread');
      if (reader.destroyed || direction.hasEnded) continue;
      direction.hasEnded = chunk === null;
      reader.bytesRead += chunk?.length ?? 0;
      direction.isWanted = true;
      if (!reader.push(chunk)) direction.isWanted = false;
    }
    const { written } = direction;
    if (direction.bytes > queueBytes) return;
    direction.written = undefined;
    written?.();
  }

  function send(from, chunk) {
    const direction = directions[from];
    direction.bytes += chunk?.length ?? 0;
    direction.link.send(chunk, (piece) => {
      direction.arrived.push(piece);
      flush(from);
    });
  }

  const ends = [0, 1].map((side) => {
    const wire = {
      cut: () => setImmediate(() => ends.forEach((end) => end.destroy())),
      toSender(chunk) {
        send(1 - side, chunk);
        return true;
      },
    };
    const pass = (chunk) => {
      const passed = tampers[side] ? tampers[side](chunk, wire) : [chunk];
      for (const each of passed) if (each?.length !== 0) send(side, each);
    };
    const end = new Duplex({
      highWaterMark,
      read() {
        directions[1 - side].isWanted = true;
        if (directions[1 - side].arrived.length > 0) process.nextTick(flush, 1 - side);
      },
      write(chunk, _encoding, done) {
        pass(Buffer.from(chunk));
        if (directions[side].bytes > queueBytes) directions[side].written = done;
        else done();
      },
      final: (done) => done(pass(null)),
      destroy(error, done) {
        if (!this.writableFinished) pass(null);
        process.nextTick(flush, 1 - side);
        done(error);
      },
    });
    return Object.assign(end, { bytesRead: 0 }).on('error', () => {});
  });
  return ends;
}

/** One end of a pipe, as a transport would give it. */
export function connOf(stream) {
  const place = { host: '192.0.2.1', port: 1 };
  return {
    stream,
    socket: stream,
    local: place,
    remote: place,
    confirmEnd() {},
    reset: () => stream.destroy(),
  };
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
