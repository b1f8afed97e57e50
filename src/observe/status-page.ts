// One self-contained page: no script, and nothing fetched.
import { PROGRAM, VERSION } from '../version.js';
import { MINUTES_KEPT, type Counts } from './history.js';
import { html, type Html } from './html.js';
import { STYLE } from './status-style.js';
import type { Vitals } from './vitals.js';

const STATES = {
  serving: ['good', 'Serving'],
  draining: ['warn', 'Draining'],
  'budget-exhausted': ['bad', 'Budget spent: not relaying'],
} as const;
const TRACKER_TONES = { pending: 'warn', up: 'good', refusing: 'bad', down: 'bad' } as const;

const count = (value: number): string => value.toLocaleString('en');

/** Decimal units, as providers bill. */
function size(bytes: number): string {
  const power = Math.min(5, Math.floor(Math.log10(Math.max(bytes, 1)) / 3));
  const unit = ['B', 'kB', 'MB', 'GB', 'TB', 'PB'][power] ?? '';
  return `${Number((bytes / 1000 ** power).toPrecision(3))} ${unit}`;
}

function budgetCard({ budget: { month, usedBytes, limitBytes }, saveFailing }: Vitals): Html {
  const share = Math.min(1, usedBytes / limitBytes);
  const tone = share === 1 ? 'bad' : share >= 0.8 ? 'warn' : 'good';
  const standing =
    limitBytes === 0
      ? html`<p>No budget is set.</p>`
      : html`<p>
            <b class="${tone}">${size(Math.max(0, limitBytes - usedBytes))} left</b> of
            ${size(limitBytes)}
          </p>
          <svg class="gauge ${tone}" aria-hidden="true">
            <rect width="${share * 100}%" height="100%" />
          </svg>`;
  return html`<section id="budget">
    <h2>Budget</h2>
    ${standing}
    <small>${size(usedBytes)} relayed in ${month} (UTC)</small>
    ${saveFailing ? html`<p class="bad">State cannot be saved to disk. See the log.</p>` : ''}
  </section>`;
}

function trackersCard({ trackers }: Vitals): Html {
  const rows = trackers.map(
    ({ endpoint, state, cause }) =>
      html`<p class="row">${endpoint} <b class="${TRACKER_TONES[state]}">${state}</b></p>
        <small>${cause}</small>`,
  );
  return html`<section id="trackers">
    <h2>Trackers</h2>
    ${rows.length > 0 ? rows : html`<p>None are set.</p>`}
  </section>`;
}

function chart(title: string, values: readonly number[], format: (value: number) => string): Html {
  const peak = Math.max(...values);
  const summary = `${format(values.reduce((sum, value) => sum + value))} in the last hour`;
  const bars = values.flatMap((value, index) => {
    if (value === 0) return [];
    const height = Math.max(1.5, (100 * value) / peak).toFixed(1);
    const x = MINUTES_KEPT - values.length + index;
    return html`<rect x="${x}" y="${100 - Number(height)}" width="0.8" height="${height}"
      ><title>${format(value)}</title></rect
    >`;
  });
  return html`<section>
    <h2>${title}</h2>
    <p>${summary}</p>
    <small>peak ${format(peak)} a minute</small>
    <svg
      class="bars"
      role="img"
      aria-label="${title}: ${summary}"
      viewBox="0 0 ${MINUTES_KEPT} 100"
      preserveAspectRatio="none"
    >
      ${bars}
    </svg>
    <small class="row"><span>60 min ago</span><span>now</span></small>
  </section>`;
}

export function statusPage(vitals: Vitals, minutes: readonly Counts[]): string {
  const [tone, state] = STATES[vitals.state];
  const { sizes } = vitals;
  const tiles = Object.entries({
    Records: sizes.records,
    Worlds: sizes.namespaces,
    Reservations: sizes.reservations,
    'Open circuits': sizes.circuits,
  }).map(
    ([name, value]) =>
      html`<div>
        <dt>${name}</dt>
        <dd>${count(value)}</dd>
      </div>`,
  );
  const extensions = vitals.extensions.map(
    ({ name, text, isHealthy }) =>
      html`<section id="${name.toLowerCase()}">
        <h2>${name}</h2>
        <p class="${isHealthy ? '' : 'bad'}">${text}</p>
      </section>`,
  );
  const series = (name: keyof Counts): number[] => minutes.map((minute) => minute[name]);
  return html`<!doctype html>
    <html lang="en">
      <head>
        <meta charset="utf-8" />
        <meta name="viewport" content="width=device-width, initial-scale=1" />
        <meta http-equiv="refresh" content="30" />
        <link rel="icon" href="data:," />
        <title>${state} · ${PROGRAM}</title>
        ${STYLE}
      </head>
      <body>
        <header>
          <h1>${PROGRAM}</h1>
          <b id="state" class="${tone}">${state}</b>
        </header>
        <dl>${tiles}</dl>
        <div class="cards">${budgetCard(vitals)} ${trackersCard(vitals)} ${extensions}</div>
        <div class="cards">
          ${chart('Traffic', series('bytes'), size)}
          ${chart('Circuits opened', series('circuits'), count)}
          ${chart('Refusals', series('refusals'), count)}
        </div>
        <footer>Version ${VERSION} · node ${vitals.nodeId} · <a href="metrics">metrics</a></footer>
      </body>
    </html>`.source;
}
