import assert from 'node:assert/strict';
import t from 'tap';
import { PacketMeter } from '#dist/net/packet-meter.js';
import { FakeClock } from '../support/fake-clock.js';

/** Runs `steps` on a connection, and returns what they add to the count besides the written payload. */
function counted(steps, { countsInput = false, ip = '192.0.2.1' } = {}) {
  const [clock, socket] = [new FakeClock(), { bytesRead: 0 }];
  let total = 0;
  const meter = new PacketMeter(
    { clock, countsInput, spend: (bytes) => (total += bytes) },
    socket,
    ip,
  );
  function read(bytes) {
    socket.bytesRead += bytes;
    meter.read();
  }
  const opening = total;
  steps({ clock, meter, read });
  meter.closed();
  assert.equal(meter.unpaidReadBytes + meter.unpaidWriteBytes, total);
  return { opening, added: total - opening };
}

t.test(
  'a connection costs three packets out and four in, and each written packet its header',
  async (t) => {
    const write = ({ meter }) => meter.wrote(1449);
    t.strictSame(counted(write), { opening: 3 * 66, added: 2 * 66 });
    t.strictSame(counted(write, { ip: '2001:db8::1', countsInput: true }), {
      opening: 7 * 86,
      added: 3 * 86,
    });
  },
);

t.test('a read costs its acknowledgements, unless the last rides on a prompt write', async (t) => {
  const answeredAfter = (ms, bytes) =>
    counted(({ clock, meter, read }) => {
      read(bytes);
      clock.advance(ms);
      meter.wrote(1);
    }).added / 66;
  t.strictSame(
    [answeredAfter(40, 10), answeredAfter(41, 10), answeredAfter(41, 14_480)],
    [1, 2, 6],
  );
});

t.test("an idle host's keepalives come to about 6 MB a month", async (t) => {
  const idle = (hasKeepalive) =>
    counted(({ clock, meter }) => {
      meter.hasKeepalive = hasKeepalive;
      clock.advance(30 * 86_400_000);
    });
  t.strictSame([idle(true).added, idle(false).added], [5_702_400, 0]);
});
