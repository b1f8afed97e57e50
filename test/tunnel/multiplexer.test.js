import { once } from 'node:events';
import { Duplex } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import t from 'tap';
import { TYPE, encodeHeader } from '#dist/tunnel/frames.js';
import { MAX_CONNECTIONS, Multiplexer } from '#dist/tunnel/multiplexer.js';
import { FakeClock } from '../support/fake-clock.js';
import { servicesOf } from '../support/tunnel.js';

/** A host whose guest sends these frames and reads nothing, and whose service never answers. */
function deafGuest(count, framesOf) {
  const rig = { stream: new Duplex({ read() {}, write() {} }), dials: 0 };
  new Multiplexer(
    new FakeClock(),
    Object.assign(rig.stream, { room: 0 }),
    servicesOf(() => new Promise(() => rig.dials++)),
  );
  rig.stream.push(Buffer.concat(Array.from({ length: count }, (_, id) => framesOf(id)).flat()));
  return rig;
}

t.test('resetting connections does not let a guest start more dials', async (t) => {
  const rig = deafGuest(3000, (id) => [encodeHeader(TYPE.open, id), encodeHeader(TYPE.reset, id)]);
  await nextTurn();
  t.equal(rig.dials, MAX_CONNECTIONS);
});

t.test('a guest that never reads its refusals is dropped', async (t) => {
  await t.resolves(once(deafGuest(50_000, (id) => [encodeHeader(TYPE.open, id)]).stream, 'close'));
});
