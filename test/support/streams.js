// A caller and a host, with all their layers, over in-memory pipes and on a fake clock.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { Identity } from 'nodera-rendezvous';
import { handshake, readFrame } from '#dist/client/handshake.js';
import { OutgoingStream } from '#dist/client/paths/outgoing-stream.js';
import { Encryption, isOpening } from '#dist/client/stream/encryption.js';
import { StreamTable } from '#dist/client/stream/table.js';
import { FakeClock } from './fake-clock.js';
import { connOf, newPipe } from './pipe.js';

const [CALLER, HOST] = [Identity.generate(), Identity.generate()];

/** `nextPath()` gives each new path's `tampers`, `links` and ceilings, or throws if there is to be none. */
export function inMemory(nextPath = () => ({})) {
  const clock = new FakeClock();
  const rig = { clock, accepted: [], paths: 0 };
  rig.restartHost = () =>
    (rig.host = new StreamTable({
      clock,
      encryption: new Encryption(HOST),
      direct: false,
      relays: () => [],
      admit: async (id) => ({ id }),
      opened: ({ stream }) => rig.accepted.push(stream),
    }));
  rig.restartHost();

  async function call(route, opening) {
    const { tampers, links, ...ceilings } = nextPath(rig.paths++);
    const [near, far] = (rig.pipe = newPipe({ tampers, links }));
    handshake(clock, far, async () => {
      if (!isOpening(await readFrame(far), 'call')) throw new Error('no opening');
      await rig.host.accept(far, { direct: false, route, ...ceilings });
    }).catch(() => {});
    near.write(opening);
    return { conn: connOf(near), answer: await handshake(clock, near, () => readFrame(near)) };
  }
  rig.caller = new OutgoingStream({
    clock,
    id: CALLER.id,
    encryption: new Encryption(CALLER),
    calls: { relays: () => ['memory:1'], call },
    target: { id: HOST.id },
    token: Buffer.alloc(0),
  });

  /** Moves the clock on until `work` has settled, and resolves to its result. */
  rig.run = async (work, stepMs = 20) => {
    let isSettled = false;
    const result = Promise.resolve(work).finally(() => (isSettled = true));
    result.catch(() => {});
    for (const endMs = clock.monotonicMs() + 600_000; !isSettled; clock.advance(stepMs)) {
      if (clock.monotonicMs() > endMs) throw new Error('it hangs');
      for (let i = 0; i < 4; i++) await nextTurn();
    }
    return result;
  };
  rig.wait = (ms) => rig.run(new Promise((resolve) => clock.after(ms, resolve)), 100);
  /** Resolves to the caller's stream and the host's. */
  rig.open = async () => [(await rig.run(rig.caller.open())).stream, rig.accepted[0]];
  return rig;
}

/** Resolves to all that was read, and the error if it did not end. */
export function readToEnd(stream) {
  const chunks = [];
  return new Promise((resolve) => {
    const settle = (error) => resolve({ bytes: Buffer.concat(chunks), error });
    stream
      .on('data', (chunk) => chunks.push(chunk))
      .on('end', settle)
      .on('error', settle);
    if (stream.errored) settle(stream.errored);
  });
}
