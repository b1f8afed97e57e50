import { buffer } from 'node:stream/consumers';
import { setImmediate as nextTurn } from 'node:timers/promises';
import t from 'tap';
import { RawCircuit } from '#dist/client/raw/circuit.js';
import { FakeClock } from '../../support/fake-clock.js';
import { newPipe } from '../../support/pipe.js';
import { newId, newNamespace } from '../../support/records.js';

t.test('a raw circuit that is not read holds its host back, and loses nothing', async (t) => {
  const [near, far] = newPipe({ queueBytes: 64 * 1024 });
  const pair = { namespace: newNamespace(), source: newId(), target: newId() };
  const circuit = new RawCircuit(near, pair, { clock: new FakeClock() });
  const data = Buffer.alloc(8 << 20, 'some words');

  far.end(data);
  for (let turn = 0; turn < 10; turn++) await nextTurn();
  t.ok(circuit.readableLength < 1 << 20, `${circuit.readableLength} bytes are held`);
  t.notOk(far.writableFinished);

  t.ok(data.equals(await buffer(circuit)));
});
