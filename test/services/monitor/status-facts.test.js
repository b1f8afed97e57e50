/* global document, window */
import { cpSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { VERSION } from '#dist/version.js';
import { admin, adminJson } from '../../support/admin.js';
import { inProject, scratch } from '../../support/binary.js';
import { CHROMIUM, openBrowser } from '../../support/browser.js';
import { FakeClock } from '../../support/fake-clock.js';
import { startOnFakeClock } from '../../support/in-process.js';
import { startMonitored } from '../../support/monitor.js';
import { needs } from '../../support/needs.js';
import { STORE, startPool } from '../../support/pool.js';
import { newId, newNamespace } from '../../support/records.js';
import { until } from '../../support/wait.js';
import { freePort } from '../../support/wire.js';

const HOUR_MS = 3_600_000;
let browser;
const root = t;

/** The page's timers run ten times as fast, so that no test waits long for a refresh. */
async function openPage(t, url, width = 900) {
  browser ??= await openBrowser(root);
  const page = await browser.newPage({ viewport: { width, height: 500 } });
  t.teardown(() => page.close());
  await page.addInitScript(() => {
    const { setTimeout } = window;
    window.setTimeout = (run, delayMs) => setTimeout(run, delayMs / 10);
  });
  await page.goto(url);
  const shows = (selector, hasText) =>
    page.locator(selector, { hasText }).waitFor({ timeout: 20_000 });
  const isTitled = (pattern) => until(async () => pattern.test(await page.title()), 20_000, 50);
  return Object.assign(page, { shows, isTitled });
}

/** A daemon for which it is 15 January, unless `clock` says otherwise. */
async function startMidMonth(t, settings, clock) {
  const metrics_bind_addr = `127.0.0.1:${await freePort()}`;
  const daemon = await startOnFakeClock(t, { ...settings, metrics_bind_addr }, clock);
  return { ...daemon, url: `http://${metrics_bind_addr}` };
}

t.test(
  'the page and admin status count the bans, and say who is told each route',
  needs(CHROMIUM),
  async (t) => {
    const daemon = await startMonitored(t, {
      advertised_routes: ['wss://relay.example.org', '192.0.2.1:25601', '192.0.2.2:25601'],
    });
    const page = await openPage(t, daemon.url);
    await page.shows('#bans', 'Nobody is banned.');
    await adminJson(daemon, 'ban', '203.0.113.7');
    await page.shows('#bans', '1 ban in force. "admin bans" lists them.');
    t.notMatch(await page.content(), '203.0.113.7');

    t.match(await page.locator('#routes li').allInnerTexts(), [
      /^wss:..relay.example.org\ntold to nobody/,
      /^192.0.2.1:25601\ntold to IPv4 peers$/,
      /^192.0.2.2:25601\ntold to nobody/,
      /^The address that the peer connected to .*\ntold to IPv6 peers$/,
    ]);
    t.match(await adminJson(daemon, 'status'), {
      bans: 1,
      pool: null,
      stopping: null,
      transports: { wss: 0 },
      routeUses: [{}, { route: '192.0.2.1:25601', toldTo: ['ipv4'] }, {}, { route: null }],
    });
    t.match((await admin(daemon, 'status')).stdout, /25601: told to IPv4 peers\n.*Bans +1 ban/s);
  },
);

t.test("the page and admin status give the pool's state", needs(STORE, CHROMIUM), async (t) => {
  const { store, members } = await startPool(t, 2);
  const page = await openPage(t, members[0].url);
  await page.shows('#pool', '2 members in view, this one included. The store is up.');
  await store.program.stop('SIGKILL');
  await page.shows('#pool', 'The store is down.');
  t.match(await adminJson(members[0], 'status'), { pool: { isStoreUp: false } });
  t.match((await admin(members[0], 'status')).stdout, /\nPool +\d members? .* store is down/);
});

t.test(
  'a restart keeps the forecast, until the busy day has passed',
  needs(CHROMIUM),
  async (t) => {
    const first = await startMidMonth(t, { relay_monthly_bytes: 1e9 });
    const startAt = (wallMs) => startMidMonth(t, first.settings, new FakeClock(wallMs));
    first.relay.budget.spend(200e6);
    first.clock.skip(HOUR_MS);
    const nowMs = first.clock.wallMs();
    const page = await openPage(t, first.url);
    const forecast = await page.innerText('#budget');
    t.match(forecast, 'it runs out on 2030-01-15 05:00 UTC');
    await first.stop();

    const second = await startAt(nowMs);
    await page.goto(second.url);
    t.equal(await page.innerText('#budget'), forecast);
    t.match(await page.innerText('#state'), 'relay_monthly_bytes will not last');
    await second.stop();

    const third = await startAt(nowMs + 25 * HOUR_MS);
    t.match(third.status().budget, { usedBytes: 200e6, runsOutAt: null });
    await third.stop();

    const path = third.statePath('usage.json');
    writeFileSync(path, JSON.stringify({ ...JSON.parse(readFileSync(path)), hours: [[1, 'x']] }));
    const fourth = await startAt(nowMs);
    t.match(fourth.status().budget, { usedBytes: 200e6 }, 'damaged hours cost only the forecast');
    await fourth.stop();
  },
);

t.test("the budget's card and its chart give one figure", needs(CHROMIUM), async (t) => {
  const daemon = await startMidMonth(t, { relay_monthly_bytes: 800e9 });
  daemon.relay.budget.spend(5e9);
  const page = await openPage(t, `${daemon.url}/?span=period`);
  t.equal(await page.locator('#chart-bytes small').count(), 0);
  for (const [gigabytes, note] of [
    [30, '25 GB of it has no bar'],
    [2, 'The bars show 3 GB more'],
  ]) {
    await daemon.setUsedBytes(gigabytes * 1e9);
    await page.shows('#budget', `${gigabytes} GB used`);
    t.equal(await page.innerText('#chart-bytes p'), `${gigabytes} GB in this period`);
    t.match(await page.innerText('#chart-bytes small'), note);
  }
});

t.test("the axes' labels stay apart, and inside their cards", needs(CHROMIUM), async (t) => {
  const daemon = await startMidMonth(t);
  daemon.relay.budget.spend(350e9);
  const page = await openPage(t, daemon.url);
  const crowded = () =>
    [...document.querySelectorAll('.chart')].flatMap((chart) => {
      const labels = [...chart.querySelectorAll('span')];
      const box = (element) => element.getBoundingClientRect();
      const isNear = (a, b) =>
        a.left < b.right + 6 && b.left < a.right + 6 && a.top < b.bottom && b.top < a.bottom;
      const isCrowded = (label) =>
        box(label).right > box(chart).right + 1 ||
        labels.some((other) => other !== label && isNear(box(label), box(other)));
      return labels.filter(isCrowded).map((label) => label.textContent);
    });
  for (const span of ['day', 'period']) {
    await page.goto(`${daemon.url}/?span=${span}`);
    for (const width of [320, 900]) {
      await page.setViewportSize({ width, height: 500 });
      t.strictSame(await page.evaluate(crowded), [], `${span} at ${width} px`);
    }
  }
});

t.test('an open page shows the new build after an upgrade', needs(CHROMIUM), async (t) => {
  const copy = scratch(t);
  for (const name of ['bin', 'dist', 'package.json'])
    cpSync(inProject(name), join(copy, name), { recursive: true });
  symlinkSync(inProject('node_modules'), join(copy, 'node_modules'));
  const command = [join(copy, 'bin/nodera-rendezvous')];
  writeFileSync(join(copy, 'dist/commit.txt'), '');
  const old = await startMonitored(t, {}, { command });
  const page = await openPage(t, old.url);
  await page.shows('#headline', `Version ${VERSION}, up for`);
  await old.stop();

  writeFileSync(join(copy, 'dist/commit.txt'), 'abc1234\n');
  const reloaded = page.waitForEvent('load');
  const { metrics_bind_addr, dir } = old;
  const upgraded = await startMonitored(t, { metrics_bind_addr }, { command, dir });
  await reloaded;
  await page.shows('#headline', `Version ${VERSION} (commit abc1234), up for`);
  t.match((await admin(upgraded, 'status')).stdout, `${VERSION} (commit abc1234)`);
  t.match(await adminJson(upgraded, 'status'), { commit: 'abc1234' });
});

t.test(
  'a stop says why and until when, also in a hidden or scrolled tab',
  needs(CHROMIUM),
  async (t) => {
    const daemon = await startMonitored(t, { drain_grace_seconds: 600 });
    const [page, hidden] = [await openPage(t, daemon.url, 320), await openPage(t, daemon.url)];
    await hidden.evaluate(() => Object.defineProperty(document, 'hidden', { value: true }));
    await page.locator('footer').scrollIntoViewIfNeeded();
    const bannerTop = async () => Math.round((await page.locator('#banner').boundingBox()).y);
    await daemon.circuit();
    await adminJson(daemon, 'pause');
    await (await daemon.dial(newNamespace(), newId())).rest();
    await page.shows('#refusals', 'admin resume');
    t.notOk(await page.isVisible('#banner'));

    const signalledMs = Date.now();
    daemon.child.kill('SIGTERM');
    await page.shows('#banner', 'Stopping, because a signal told it to');
    t.equal(await bannerTop(), 0);
    const { stopping } = await adminJson(daemon, 'status');
    t.ok(Math.abs(Date.parse(stopping.until) - signalledMs - 600_000) < 60_000);
    const deadline = new RegExp(
      `1 open circuit to end, until \\S+ ${stopping.until.slice(11, 19)}`,
    );
    await page.shows('#stopping', deadline);
    t.match((await admin(daemon, 'status')).stdout, deadline);
    t.notMatch(await page.innerText('main'), 'resume');
    await hidden.isTitled(/^Stopping/);

    daemon.hangUp();
    await daemon.exited;
    await page.shows('#banner', 'Lost contact with the daemon');
    t.equal(await bannerTop(), 0);
    await hidden.isTitled(/^Lost contact/);
  },
);
