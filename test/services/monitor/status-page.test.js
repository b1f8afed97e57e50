/* global axe, document, getComputedStyle */
import axeCore from 'axe-core';
import t from 'tap';
import { adminJson, circuitBetween, register } from '../../support/admin.js';
import { CHROMIUM, openBrowser } from '../../support/browser.js';
import { fakeTracker } from '../../support/fake-services.js';
import { startMonitored } from '../../support/monitor.js';
import { needs } from '../../support/needs.js';
import { newId, newNamespace } from '../../support/records.js';
import { until } from '../../support/wait.js';
import { freePort } from '../../support/wire.js';

async function openPage(t, daemon) {
  const page = await (await openBrowser(t)).newPage();
  const [origins, complaints] = [new Set(), []];
  page.on('request', (request) => origins.add(new URL(request.url()).origin));
  page.on('console', (message) => complaints.push(message.text()));
  page.on('pageerror', (error) => complaints.push(error.message));
  await page.goto(daemon.url);
  await page.evaluate(axeCore.source);
  const shows = (selector, pattern) =>
    until(async () => pattern.test(await page.innerText(selector)), 20_000, 50);
  async function violations() {
    const { violations } = await page.evaluate(() => axe.run({ preload: false }));
    return violations.map(({ id, nodes }) => `${id}: ${nodes[0].html}`);
  }
  return { page, origins, complaints, shows, violations };
}

t.test(
  'the page says what is wrong, at any width and in both themes',
  needs(CHROMIUM),
  async (t) => {
    const reason = `<img src=x onerror=alert(1)>${'w'.repeat(150)}`;
    const tracker = await fakeTracker(t, { accepted: false, reason });
    const daemon = await startMonitored(t, {
      tracker_endpoints: [`127.0.0.1:${await freePort()}`, tracker.route],
      advertised_routes: ['relay.example.org:25601'],
      relay_monthly_bytes: '1MB',
    });
    await circuitBetween(daemon, '127.0.0.2', '127.0.0.3', { bytes: 250_000 });
    await (await daemon.dial(newNamespace(), newId())).rest();
    await Promise.all([daemon.logged('refuses'), daemon.logged('not answering')]);
    const { page, origins, complaints, violations } = await openPage(t, daemon);

    // Whether the budget will last depends on the day of the month.
    t.match(
      await page.innerText('#state'),
      /^Serving. Needs attention: a tracker .*, and [12] more$/,
    );
    t.equal(await page.getAttribute('#headline', 'class'), 'warn');
    t.match(await page.innerText('#problems'), /ECONNREFUSED.*\nCheck its address/);
    t.match(await page.innerText('#problems'), reason, "a tracker's words stay text");
    t.match(
      await page.innerText('#routes'),
      'relay.example.org:25601\ntold to all peers and trackers',
    );
    t.match(await page.innerText('#budget'), /73\d kB left of 1 MB.*At this pace it will/s);
    t.match(await page.innerText('#refusals'), /1 no-reservation\nA peer called a host/);
    t.strictSame(await page.locator('#chart-bytes .y-axis span').allInnerTexts(), [
      '400 kB',
      '200 kB',
      '0 B',
    ]);
    await page.hover('#chart-circuits .bars div:not(:has([style="height:0.0%"]))');
    t.match(await page.locator('.bars b:visible').allInnerTexts(), [/^\d\d:\d\d: 1$/]);

    await page.click('#chart-bytes summary');
    for (const [width, colorScheme] of [
      [320, 'light'],
      [320, 'dark'],
      [1280, 'light'],
      [1280, 'dark'],
    ]) {
      await page.setViewportSize({ width, height: 800 });
      await page.emulateMedia({ colorScheme });
      const background = await page.evaluate(() => getComputedStyle(document.body).backgroundColor);
      t.equal(Number(/\d+/.exec(background)[0]) > 128, colorScheme === 'light');
      t.equal(await page.evaluate(() => document.documentElement.scrollWidth), width);
      t.strictSame(await violations(), [], `${width} px, ${colorScheme}`);
    }
    await page.getByRole('link', { name: 'Budget period' }).click();
    t.match(await page.innerText('#chart-circuits'), /1 in this period.*[A-Z][a-z]{2} 1\b/s);
    t.strictSame([[...origins], complaints], [[daemon.url], []]);
  },
);

t.test(
  'the page updates in place, and says when it has lost contact',
  needs(CHROMIUM),
  async (t) => {
    const daemon = await startMonitored(t, { relay_monthly_bytes: '1GB' });
    const { page, shows, violations } = await openPage(t, daemon);
    const focused = () => page.evaluate(() => document.activeElement.textContent);
    t.equal(await page.innerText('#state'), 'Serving');
    t.match(await page.innerText('#routes'), daemon.route);
    const stops = [];
    for (let i = 0; i < 7; i++) stops.push(await page.keyboard.press('Tab').then(focused));
    t.match(stops, [
      'Hour',
      'Day',
      'Budget period',
      /^Traffic/,
      /^Circuits/,
      /^Refusals/,
      'metrics',
    ]);
    for (const key of ['Shift+Tab', 'Shift+Tab', 'Enter']) await page.keyboard.press(key);

    await register(daemon);
    await daemon.circuit();
    await adminJson(daemon, 'budget', '--used', '1GB');
    await shows('#state', /^Not relaying. Needs attention: relay_monthly_bytes is spent/);
    t.match(await page.innerText('#budget'), /comes back on \d{4}-\d\d-01 00:00 UTC/);
    t.match(await page.innerText('dl'), /Records\s+1/);
    t.match(
      await page.innerText('#chart-circuits table'),
      /\d\d:\d\d\s+1/,
      'the table is still open',
    );
    t.match(await focused(), /^Circuits/);

    daemon.child.kill('SIGSTOP');
    await shows('#headline', /^Lost contact with the daemon\s+These figures are \d+ s old/);
    t.equal(await page.title(), 'Lost contact with the daemon');
    t.strictSame(await violations(), []);
    daemon.child.kill('SIGCONT');
    await shows('#state', /^Not relaying/);
    t.notOk(await page.isVisible('#age'));
    t.match(await focused(), /^Circuits/);
  },
);
