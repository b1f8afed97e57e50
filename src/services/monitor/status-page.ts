// The status page names no peer, and loads nothing from elsewhere. It also works without its script.
import type { BudgetStatus } from '../../admin/protocol.js';
import {
  bansText,
  headline,
  outlookText,
  poolText,
  problemText,
  routeTexts,
  stoppingText,
  usedText,
  versionText,
} from '../../admin/status-text.js';
import { MAX_WAITING_BYTES } from '../../net/memory/guard.js';
import { duration, size } from '../../util/text.js';
import { PROGRAM } from '../../version.js';
import { REFUSALS, type Refusal } from '../../wire/reasons.js';
import type { ServiceStatus, StatusRow, StatusSnapshot, Tone } from '../status.js';
import { cureFor } from './cures.js';
import { count, html, type Html } from './html.js';
import { SCRIPT } from './status-script.js';
import { STYLE } from './status-style.js';

function toneOf({ state, problems }: StatusSnapshot): Tone {
  if (state === 'budget-exhausted') return 'bad';
  return state === 'serving' && problems.length === 0 ? 'good' : 'warn';
}

function headlineCard(status: StatusSnapshot): Html {
  const problems = status.problems.map(
    (problem) => html`<li><b>${problemText(problem)}</b><br />${problem.cure}</li>`,
  );
  return html`<section id="headline" class="${toneOf(status)}">
    <p id="state" role="status">${headline(status)}</p>
    <p id="age"></p>
    <p id="stopping">${stoppingText(status)}</p>
    <ul id="problems">
      ${problems}
    </ul>
    <p id="uptime">
      <span id="version">Version ${versionText(status)}</span>, up for
      ${duration(status.uptimeSeconds)}.
    </p>
  </section>`;
}

function tiles({ counts }: StatusSnapshot): Html[] {
  return Object.entries({
    Records: counts.records,
    Worlds: counts.worlds,
    Reservations: counts.reservations,
    'Open circuits': counts.circuits,
  }).map(
    ([name, value]) =>
      html`<div>
        <dt>${name}</dt>
        <dd>${count(value)}</dd>
      </div>`,
  );
}

function budgetCard(budget: BudgetStatus): Html {
  const { usedBytes, limitBytes, runsOutAt } = budget;
  const share = Math.min(1, usedBytes / limitBytes);
  let tone: Tone = share >= 0.8 || runsOutAt ? 'warn' : 'good';
  if (share === 1) tone = 'bad';
  const gauge = html`<div class="gauge ${tone}">
    <i style="width:${(100 * share).toFixed(1)}%"></i>
  </div>`;
  return html`<section id="budget">
    <h2>Budget</h2>
    <p>${usedText(budget)}</p>
    ${limitBytes > 0 ? gauge : ''}
    <p>${outlookText(budget)}</p>
    <small>The count includes packets' headers and acknowledgements, as a provider's does.</small>
  </section>`;
}

function routesCard(status: StatusSnapshot): Html {
  const rows = routeTexts(status).map(
    ([route, who]) => html`<li>${route}<br /><small>${who}</small></li>`,
  );
  return html`<section id="routes">
    <h2>Routes</h2>
    <ul>
      ${rows}
    </ul>
  </section>`;
}

/** The cards for bans, for the pool if there is one, and for each service that has its own. */
function serviceCards({ bans, pool, services }: StatusSnapshot): Html[] {
  const card = (title: string, text: string): ServiceStatus => ({ title, rows: [{ text }] });
  const pools = pool ? [card('Pool', poolText(pool))] : [];
  return [card('Bans', bansText(bans)), ...pools, ...services].map(serviceCard);
}

const DISPLACED_CURE = html`<small>
  A table was full, so its heaviest user paid. "admin top --all" shows who holds what.
</small>`;

function sharesCard({ waitingBytes: { heap, sockets }, displacements }: StatusSnapshot): Html {
  const rows = Object.entries(displacements)
    .filter(([, times]) => times > 0)
    .map(
      ([table, times]) =>
        html`<p class="row">
          ${table.replace('_', ' ')} <b class="warn">${count(times)} displaced</b>
        </p>`,
    );
  return html`<section id="shares">
    <h2>Fair shares</h2>
    <p>${size(heap + sockets)} waiting to be sent, of at most ${MAX_WAITING_BYTES / 2 ** 20} MiB</p>
    <small>${size(sockets)} of it in sockets</small>
    ${rows.length > 0 ? [...rows, DISPLACED_CURE] : html`<p>Nothing has been displaced.</p>`}
  </section>`;
}

function rowLines({ text, state, tone, detail = '' }: StatusRow): Html {
  if (!state) return html`<p class="${tone ?? ''}">${text}</p>`;
  return html`<p class="row">${text} <b class="${tone ?? ''}">${state}</b></p>
    <small>${detail}</small>`;
}

const serviceCard = ({ title, rows }: ServiceStatus): Html =>
  html`<section id="${title.toLowerCase()}">
    <h2>${title}</h2>
    ${rows.map(rowLines)}
  </section>`;

function refusalsCard(
  refusals: Readonly<Record<Refusal, number>>,
  { state }: StatusSnapshot,
): Html {
  const rows = REFUSALS.filter((reason) => refusals[reason] > 0)
    .sort((a, b) => refusals[b] - refusals[a])
    .map(
      (reason) =>
        html`<li><b>${count(refusals[reason])} ${reason}</b><br />${cureFor(reason, state)}</li>`,
    );
  return html`<section id="refusals">
    <h2>Refusals since the start</h2>
    ${
      rows.length > 0
        ? html`<ul>
            ${rows}
          </ul>`
        : html`<p>There have been none.</p>`
    }
  </section>`;
}

export const pageTitle = (status: StatusSnapshot): string => `${headline(status)} · ${PROGRAM}`;

export function statusPage(
  status: StatusSnapshot,
  refusals: Readonly<Record<Refusal, number>>,
  charts: Html,
): string {
  return html`<!doctype html>
    <html lang="en">
      <head>
        <meta charset="utf-8" />
        <meta name="viewport" content="width=device-width, initial-scale=1" />
        <link rel="icon" href="data:," />
        <title>${pageTitle(status)}</title>
        ${STYLE}
      </head>
      <body>
        <p id="banner" aria-hidden="true">${status.stopping ? headline(status) : ''}</p>
        <main id="status">
          <h1>${PROGRAM}</h1>
          ${headlineCard(status)}
          <dl>${tiles(status)}</dl>
          <div class="cards">
            ${budgetCard(status.budget)} ${routesCard(status)} ${sharesCard(status)}
            ${serviceCards(status)}
          </div>
          ${charts} ${refusalsCard(refusals, status)}
        </main>
        <footer>Node ${status.nodeId} · <a href="metrics">metrics</a></footer>
        ${SCRIPT}
      </body>
    </html>`.source;
}
