import t from 'tap';
import { Bucket, Shaper } from '#dist/relay/shaper.js';
import { FakeClock } from '../support/fake-clock.js';

function setUp() {
  const clock = new FakeClock();
  const shaper = new Shaper(clock, {
    relay_bytes_per_second: 400_000,
    circuit_bytes_per_second: 0,
  });
  const circuit = () => ({ bucket: new Bucket(), heldBytes: 1e6, release() {} });
  return { clock, shaper, circuit };
}

t.test('a newcomer cannot take the tokens that a waiting circuit has earned', async (t) => {
  const { clock, shaper, circuit } = setUp();
  shaper.take(circuit(), 1e6);
  clock.advance(9);
  t.equal(shaper.take(circuit(), 1000), 0);
});
