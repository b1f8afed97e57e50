// The status page is self-contained: it has no script, and fetches nothing.
import { MAX_WAITING_BYTES } from '../../net/memory-guard.js';
import { PROGRAM, VERSION } from '../../version.js';
import { MINUTES_KEPT, type Counts } from './history.js';
import { html, type Html } from './html.js';
import { STYLE } from './status-style.js';
import { size } from '../../util/text.js';
import type { Problem, ServiceStatus, StatusRow, StatusSnapshot } from '../status.js';

const STATES = {
  serving: ['good', 'Serving'],
  draining: ['warn', 'Draining'],
  'budget-exhausted': ['bad', 'Budget spent: not relaying'],
} as const;

const count = (value: number): string => value.toLocaleString('en');

function budgetCard({
  budget: { month, usedBytes, limitBytes, pace },
  problems,
}: StatusSnapshot): Html {
  const share = Math.min(1, usedBytes / limitBytes);
  let tone = share >= 0.8 ? 'warn' : 'good';
  if (share === 1) tone = 'bad';
  const summary =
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
    ${summary}
    <small>${size(usedBytes)} sent in ${month} (UTC)</small>
    ${pace ? html`<p class="warn">Paced to ${size(pace)}/s, so that it lasts. Heavy users are slowed.</p>` : ''}
    ${problemLines(problems)}
  </section>`;
}

function sharesCard({ waitingBytes: { heap, sockets }, displacements }: StatusSnapshot): Html {
  const displaced = Object.entries(displacements).filter(([, times]) => times > 0);
  const rows = displaced.map(
    ([table, times]) =>
      html`<p class="row">
        ${table.replace('_', ' ')} <b class="warn">${count(times)} displaced</b>
      </p>`,
  );
  return html`<section id="shares">
    <h2>Fair shares</h2>
    <p>${size(heap + sockets)} waiting to be sent, of at most ${MAX_WAITING_BYTES / 2 ** 20} MiB</p>
    <small>${size(sockets)} of it in sockets</small>
    ${rows.length > 0 ? rows : html`<p>Nothing has been displaced.</p>`}
  </section>`;
}

const problemLines = (problems: readonly Problem[]): Html[] =>
  problems.map(({ text }) => html`<p class="bad">${text}</p>`);

function rowLines({ text, state, tone, detail = '' }: StatusRow): Html {
  if (!state) return html`<p class="${tone ?? ''}">${text}</p>`;
  return html`<p class="row">${text} <b class="${tone ?? ''}">${state}</b></p>
    <small>${detail}</small>`;
}

const serviceCard = ({ title, rows, problems }: ServiceStatus): Html =>
  html`<section id="${title.toLowerCase()}">
    <h2>${title}</h2>
    ${rows.map(rowLines)} ${problemLines(problems)}
  </section>`;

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

export function statusPage(status: StatusSnapshot, minutes: readonly Counts[]): string {
  const [tone, state] = STATES[status.state];
  const { sizes } = status;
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
        <div class="cards">
          ${budgetCard(status)} ${sharesCard(status)} ${status.services.map(serviceCard)}
        </div>
        <div class="cards">
          ${chart('Traffic', series('bytes'), size)}
          ${chart('Circuits opened', series('circuits'), count)}
          ${chart('Refusals', series('refusals'), count)}
        </div>
        <footer>Version ${VERSION} · node ${status.nodeId} · <a href="metrics">metrics</a></footer>
      </body>
    </html>`.source;
}
