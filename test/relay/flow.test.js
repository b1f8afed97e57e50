import { randomBytes } from 'node:crypto';
import { PassThrough } from 'node:stream';
import t from 'tap';
import { MemoryGuard } from '#dist/net/memory/guard.js';
import { FakeClock } from '../support/fake-clock.js';
import { Flow } from '#dist/relay/flow.js';
import { until } from '../support/wait.js';

const UNLIMITED = {
  billedWeight: 0,
  sharedShaper: { request: (_sender, bytes) => bytes },
  admitRead: (_direction, bytes) => bytes,
  admitWrite: (_direction, bytes) => bytes,
  progressed() {},
};

t.test(
  'between streams that are not sockets, a large write arrives and is not freed',
  async (t) => {
    const from = new PassThrough();
    const to = new PassThrough({ highWaterMark: 1 << 20 });
    const memory = new MemoryGuard(new FakeClock(), {});
    const open = (stream, share) => memory.open({ stream, socket: {} }, share);
    new Flow('toHost', open(from, 'a'), open(to, 'b'), UNLIMITED).start(Buffer.alloc(0));
    const sent = randomBytes(64 * 1024);
    const expected = Buffer.from(sent);
    from.write(sent);
    await until(() => to.readableLength > 0);
    t.ok(expected.equals(to.read()));
    t.ok(expected.equals(sent));
  },
);
