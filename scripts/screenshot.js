// Draws docs/status-page.png from made-up figures: node scripts/screenshot.js
import { statusPage } from '#dist/services/monitor/status-page.js';
import { inProject } from '../test/support/binary.js';
import { openBrowser } from '../test/support/browser.js';

const status = {
  state: 'serving',
  nodeId: '3f9c1a7be2d04c58a6b19e0d47c2f813',
  sizes: { records: 412, namespaces: 37, reservations: 388, circuits: 21 },
  budget: { month: '2030-01', usedBytes: 312e9, limitBytes: 800e9 },
  waitingBytes: { heap: 400e3, sockets: 6.2e6 },
  displacements: {},
  problems: [],
  services: [
    {
      title: 'Presence',
      rows: [{ text: '96 of 20000 records; 5120 posts and 870 lookups since the start' }],
      problems: [],
    },
    {
      title: 'Trackers',
      rows: [
        { text: 'a.example.org:25600', state: 'up', tone: 'good' },
        {
          text: 'b.example.net:25600',
          state: 'down',
          tone: 'bad',
          detail: 'no connection within 5000 ms',
        },
      ],
      problems: [],
    },
  ],
};
const minutes = Array.from({ length: 60 }, (_, i) => ({
  bytes: Math.round(14e6 + 6e6 * Math.sin(i / 9) + 3e6 * Math.sin(i * 2.1)),
  circuits: Math.round(9 + 4 * Math.sin(i / 9) + 3 * Math.sin(i * 1.3)),
  refusals: i > 40 && i < 45 ? 30 + ((i * 7) % 20) : Number(i % 7 === 0),
}));

const browser = await openBrowser({ teardown() {} });
async function shot(colorScheme, width, height) {
  const page = await browser.newPage({ colorScheme, viewport: { width, height } });
  await page.setContent(statusPage(status, minutes));
  return `<img src="data:image/png;base64,${(await page.screenshot()).toString('base64')}">`;
}
const both = await browser.newPage({ viewport: { width: 1336, height: 700 } });
const images = (await shot('light', 960, 700)) + (await shot('dark', 360, 700));
await both.setContent(`<body style="margin:0;display:flex;gap:16px">${images}</body>`);
await both.screenshot({ path: inProject('docs/status-page.png') });
await browser.close();
