/* global document, getComputedStyle */
import t from 'tap';
import { History } from '#dist/services/monitor/history.js';
import { CHROMIUM, openBrowser } from '../../support/browser.js';
import { fakeTracker } from '../../support/fake-services.js';
import { startMonitored } from '../../support/monitor.js';
import { needs } from '../../support/needs.js';

t.test('the history is the last hour, by the minute', async (t) => {
  const totals = { bytes: 5, circuits: 0, refusals: 0 };
  const history = new History(() => ({ ...totals }));
  for (let minute = 1; minute <= 70; minute++) {
    history.closeMinute();
    totals.bytes += minute;
  }
  t.strictSame(
    history.minutes.map(({ bytes }) => bytes),
    Array.from({ length: 60 }, (_, i) => i + 11),
  );
});

t.test('the status page, on a phone and in both themes', needs(CHROMIUM), async (t) => {
  const reason = `<img src=x onerror=alert(1)>${'w'.repeat(150)}`;
  const tracker = await fakeTracker(t, { accepted: false, reason });
  const daemon = await startMonitored(t, {
    tracker_endpoints: [tracker.route],
    relay_monthly_bytes: 1e6,
  });
  const { host, caller } = await daemon.circuit();
  caller.write(Buffer.alloc(250_000));
  await host.read(250_000);
  await daemon.logged('refuses');

  const page = await (await openBrowser(t)).newPage({ viewport: { width: 320, height: 640 } });
  const fetched = [];
  const complaints = [];
  page.on('request', (request) => fetched.push(request.url()));
  page.on('console', (message) => complaints.push(message.text()));
  await page.goto(daemon.url);
  t.equal(await page.innerText('#state'), 'Serving');
  t.match(await page.innerText('#budget'), '750 kB left of 1 MB');
  t.match(await page.innerText('#trackers'), reason, "a tracker's words stay text");
  t.equal(await page.getByRole('img', { name: 'Traffic: 250 kB' }).locator('rect').count(), 1);
  t.equal(await page.getByRole('img').count(), 3);
  t.equal(await page.evaluate(() => document.documentElement.scrollWidth), 320);
  t.strictSame([fetched, complaints], [[`${daemon.url}/`], []]);

  async function brightness(colorScheme) {
    await page.emulateMedia({ colorScheme });
    const colour = await page.evaluate(() => getComputedStyle(document.body).backgroundColor);
    return Number(/\d+/.exec(colour)[0]);
  }
  t.ok((await brightness('light')) > 200 && (await brightness('dark')) < 50);

  daemon.child.kill('SIGTERM');
  await daemon.logged('draining');
  await page.reload();
  t.equal(await page.innerText('#state'), 'Draining');
});
