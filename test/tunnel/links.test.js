// Who pays when a tunnel's memory or descriptors run short.
import { EventEmitter } from 'node:events';
import t from 'tap';
import { Links } from '#dist/tunnel/links.js';
import { FakeClock } from '../support/fake-clock.js';

const MIB = 2 ** 20;

/** Adds a link whose connections hold these amounts. */
function addLink(
  links,
  amounts,
  { isAbsent = false, streamBytes = 0, isAttached = true, guest } = {},
) {
  const open = new Set(
    amounts.map((heldBytes) => ({
      heldBytes,
      isAttached,
      reset() {
        open.delete(this);
      },
    })),
  );
  const stream = Object.assign(new EventEmitter(), {
    route: isAbsent ? undefined : 'relay:1',
    heldBytes: streamBytes,
    destroy: () => stream.emit('close'),
  });
  const multiplexer = Object.defineProperties(new EventEmitter(), {
    substreams: { get: () => [...open] },
    sockets: { get: () => open.size },
    heldBytes: { get: () => [...open].reduce((sum, each) => sum + each.heldBytes, 0) },
    resetAll: { value: () => open.clear() },
  });
  const link = { stream, multiplexer, guest };
  links.add(link);
  return link;
}

const sizesOf = (...links) => links.map(({ multiplexer }) => multiplexer.sockets);

t.test(
  'when memory is short, an absent guest pays first, and then the one that holds the most',
  async (t) => {
    const links = new Links(new FakeClock());
    const light = addLink(links, [20 * MIB]);
    const absent = addLink(links, [MIB], { isAbsent: true });
    const heavy = addLink(links, Array(130).fill(MIB));
    light.multiplexer.emit('held', 8 * MIB);
    t.strictSame(sizesOf(light, absent, heavy), [1, 0, 124]);

    const hoarder = addLink(links, [], { streamBytes: 130 * MIB });
    for (let i = 0; i < 128; i++) hoarder.stream.emit('held');
    t.strictSame([...links.all], [light, heavy]);
  },
);

t.test(
  'when descriptors are short, the guest with the most is refused, and makes room for others',
  async (t) => {
    const links = new Links(new FakeClock(), 100);
    const [light, heavy] = [addLink(links, [0]), addLink(links, Array(91).fill(0))];
    t.strictSame([links.admitConnection(heavy), links.admitConnection(light)], [false, true]);
    t.ok(links.admitLink());
    t.strictSame(sizesOf(light, heavy), [1, 87]);
  },
);

t.test('an absent guest gives up its place, and one without connections is let go', async (t) => {
  const clock = new FakeClock();
  const links = new Links(clock);
  const all = Array.from({ length: 256 }, () => addLink(links, []));
  t.notOk(links.admitLink());
  all[7].stream.route = undefined;
  t.ok(links.admitLink());
  t.notOk(links.all.has(all[7]));

  const sleeper = addLink(links, [0], { isAbsent: true });
  all[8].stream.route = undefined;
  clock.advance(3_000_000);
  t.strictSame([links.all.has(sleeper), links.all.has(all[8]), links.all.size], [true, false, 255]);
});

t.test(
  'a connection that is still dialling is not reset, since that frees no descriptor',
  async (t) => {
    const links = new Links(new FakeClock(), 100);
    const [light, dialling] = [
      addLink(links, []),
      addLink(links, Array(92).fill(0), { isAttached: false }),
    ];
    t.notOk(links.admitConnection(light));
    t.strictSame(sizesOf(dialling), [92]);
  },
);

t.test("a guest's links count together, so many small ones crowd nobody out", async (t) => {
  const links = new Links(new FakeClock());
  const ana = addLink(links, [20 * MIB], { guest: 'ana' });
  for (let i = 0; i < 255; i++) addLink(links, [MIB / 2], { guest: 'everyone' });
  ana.multiplexer.emit('held', 8 * MIB);
  t.strictSame(sizesOf(ana), [1]);
  t.strictSame(
    [links.admitLink('everyone'), links.admitLink('cy'), links.all.has(ana)],
    [false, true, true],
  );
});

t.test('a guest whose idle links take every descriptor gives some up for others', async (t) => {
  const links = new Links(new FakeClock(), 100);
  const ana = addLink(links, [], { guest: 'ana' });
  while (links.admitLink('bo')) addLink(links, [], { guest: 'bo' });
  t.ok(links.admitConnection(ana));
  addLink(links, [], { guest: 'bo' });
  t.strictSame([links.admitLink('cy'), links.all.has(ana), links.all.size], [true, true, 24]);
});
