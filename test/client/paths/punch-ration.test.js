import t from 'tap';
import { PunchRation } from '#dist/client/paths/punch-ration.js';

const [HOST_IP, GUEST_IP] = ['192.0.2.1', '198.51.100.1'];
const CALLERS = Array.from({ length: 100 }, (_, n) => `caller ${n}`);

function oneByOne(ration, ipOf, startMs = 0) {
  return CALLERS.filter((caller, n) => {
    const isAllowed = ration.allow(caller, HOST_IP, startMs + 500 * n);
    if (isAllowed) ration.punched(caller, ipOf(n));
    return isAllowed;
  }).length;
}

t.test('of 100 callers at once, 10 may punch', async (t) => {
  for (const ownIp of [undefined, HOST_IP]) {
    const ration = new PunchRation();
    t.equal(CALLERS.filter((caller) => ration.allow(caller, ownIp, 0)).length, 10);
    t.ok(ration.allow('later', ownIp, 3000), 'those that did not punch are forgotten');
  }
});

t.test('of 100 callers behind one address, 40 may punch in two minutes', async (t) => {
  const ration = new PunchRation();
  t.equal(
    oneByOne(ration, () => GUEST_IP),
    40,
  );
  t.notOk(ration.allow('later', HOST_IP, 119_000));
  t.ok(ration.allow('later', HOST_IP, 120_000));
});

t.test("behind the host's own address, 10 may punch", async (t) => {
  t.equal(
    oneByOne(new PunchRation(), () => HOST_IP),
    10,
  );
});

t.test('callers at different addresses may all punch', async (t) => {
  t.equal(
    oneByOne(new PunchRation(), (n) => `203.0.113.${n}`),
    100,
  );
});

t.test('one caller may punch three times', async (t) => {
  const ration = new PunchRation();
  t.equal(CALLERS.filter(() => ration.allow('one', HOST_IP, 0)).length, 3);
});
