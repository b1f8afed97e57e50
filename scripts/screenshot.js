// Draws docs/status-page.png from made-up figures: node scripts/screenshot.js
import { charts } from '#dist/services/monitor/charts.js';
import { History } from '#dist/services/monitor/history.js';
import { statusPage } from '#dist/services/monitor/status-page.js';
import { VERSION } from '#dist/version.js';
import { inProject } from '../test/support/binary.js';
import { openBrowser } from '../test/support/browser.js';

const HEIGHT = 1180;
const nowMs = Date.parse('2030-01-14T18:59:00Z');
const status = {
  state: 'serving',
  version: VERSION,
  commit: '4c1d9e7',
  nodeId: '3f9c1a7be2d04c58a6b19e0d47c2f813',
  uptimeSeconds: 1_062_000,
  routeUses: [
    { route: 'relay.example.org:25601', toldTo: ['ipv4', 'ipv6', 'trackers'] },
    { route: 'wss://relay.example.org', toldTo: [] },
  ],
  bans: 2,
  counts: { records: 412, worlds: 37, reservations: 388, circuits: 21 },
  budget: {
    usedBytes: 278e9,
    limitBytes: 800e9,
    expectedBytes: 625e9,
    resetsAt: '2030-02-01',
    runsOutAt: null,
    pacedBytesPerSecond: null,
  },
  waitingBytes: { heap: 400e3, sockets: 6.2e6 },
  displacements: {},
  problems: [
    {
      text: 'a tracker is not answering',
      cause: 'b.example.net:25600: no connection within 5000 ms',
      cure: 'Check its address in tracker_endpoints, or remove it. The relay keeps trying.',
    },
  ],
  services: [
    {
      title: 'Trackers',
      rows: [
        { text: 'a.example.org:25600', state: 'up', tone: 'good' },
        { text: 'b.example.net:25600', state: 'down', tone: 'bad' },
      ],
    },
  ],
};
const history = new History();
for (let i = 0; i < 60; i++) {
  history.add(nowMs - (59 - i) * 60_000, {
    bytes: Math.round(12e6 + 5e6 * Math.sin(i / 9) + 2e6 * Math.sin(i * 2.1)),
    circuits: Math.round(9 + 4 * Math.sin(i / 9) + 3 * Math.sin(i * 1.3)),
    refusals: i > 40 && i < 45 ? 20 + ((i * 7) % 20) : Number(i % 7 === 0),
  });
}
const refusals = { 'no-reservation': 1204, quota: 131 };
const source = statusPage(status, refusals, charts(history, 'hour', nowMs, status.budget));

const browser = await openBrowser({ teardown() {} });
async function shot(colorScheme, width) {
  const viewport = { width, height: HEIGHT };
  const page = await browser.newPage({ colorScheme, viewport, javaScriptEnabled: false });
  await page.setContent(source);
  return `<img src="data:image/png;base64,${(await page.screenshot()).toString('base64')}">`;
}
const both = await browser.newPage({ viewport: { width: 1336, height: HEIGHT } });
const images = (await shot('light', 960)) + (await shot('dark', 360));
await both.setContent(`<body style="margin:0;display:flex;gap:16px">${images}</body>`);
await both.screenshot({ path: inProject('docs/status-page.png') });
await browser.close();
