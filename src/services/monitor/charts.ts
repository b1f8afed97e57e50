// Bar charts in plain HTML. Hovering over a bar shows its value, and a table has them all.
import type { BudgetStatus } from '../../admin/protocol.js';
import { dateTime, size } from '../../util/text.js';
import { SPANS, SPAN_NAMES, type Counts, type History, type Span, type Step } from './history.js';
import { count, html, type Html } from './html.js';

const SPAN_WORDS: Record<Span, { link: string; total: string; step: string }> = {
  hour: { link: 'Hour', total: 'in the last hour', step: 'minute' },
  day: { link: 'Day', total: 'in the last day', step: 'half hour' },
  period: { link: 'Budget period', total: 'in this period', step: 'day' },
};

const SERIES: readonly [key: keyof Counts, title: string, format: (value: number) => string][] = [
  ['bytes', 'Traffic', size],
  ['circuits', 'Circuits opened', count],
  ['refusals', 'Refusals', count],
];

/** Returns a round number at or above `peak`, whose half is a whole number. */
function axisTop(peak: number): number {
  const power = 10 ** Math.floor(Math.log10(Math.max(1, peak)));
  return ([1, 2, 4, 6, 8, 10].find((factor) => factor * power >= Math.max(2, peak)) ?? 10) * power;
}

/** A whole date is too wide for three of them to fit under a narrow chart. */
const shortDate = (wallMs: number): string =>
  new Date(wallMs).toLocaleDateString('en', { month: 'short', day: 'numeric', timeZone: 'UTC' });

/** Explains why the bars do not add up to the budget's count, if the figures would differ. */
function differenceNote(barsBytes: number, usedBytes: number): Html | '' {
  if (size(barsBytes) === size(usedBytes)) return '';
  if (barsBytes > usedBytes)
    return html`<small
      >The bars show ${size(barsBytes - usedBytes)} more, which was taken off the count.</small
    >`;
  return html`<small
    >${size(usedBytes - barsBytes)} of it has no bar: it was set by hand, or counted while no
    history was kept.</small
  >`;
}

function chart(
  span: Span,
  steps: readonly Step[],
  [key, title, format]: (typeof SERIES)[number],
  budget: BudgetStatus,
): Html {
  const words = SPAN_WORDS[span];
  const when = (step?: Step): string => {
    const [date = '', time = ''] = dateTime(step?.startMs ?? 0).split(' ');
    return span === 'period' ? date : time;
  };
  const top = axisTop(Math.max(...steps.map((step) => step[key])));
  const sum = steps.reduce((sum, step) => sum + step[key], 0);
  const isBudget = span === 'period' && key === 'bytes';
  const summary = `${format(isBudget ? budget.usedBytes : sum)} ${words.total}`;
  const tick = (step?: Step): string =>
    span === 'period' ? shortDate(step?.startMs ?? 0) : when(step);
  const bars = steps.map((step) => {
    const height = step[key] === 0 ? 0 : Math.max(1.5, (100 * step[key]) / top);
    return html`<div>
      <i style="height:${height.toFixed(1)}%"></i><b>${when(step)}: ${format(step[key])}</b>
    </div>`;
  });
  const rows = steps
    .filter((step) => step[key] > 0)
    .map(
      (step) =>
        html`<tr>
          <th scope="row">${when(step)}</th>
          <td>${format(step[key])}</td>
        </tr>`,
    );
  const spans = (labels: string[]): Html[] => labels.map((label) => html`<span>${label}</span>`);
  return html`<section id="chart-${key}">
    <h3>${title}</h3>
    <p>${summary}</p>
    <div class="chart" role="img" aria-label="${title}: ${summary}">
      <div class="y-axis">${spans([top, top / 2, 0].map(format))}</div>
      <div class="bars">${bars}</div>
      <div class="x-axis">
        ${spans([steps[0], steps[steps.length >> 1], steps.at(-1)].map(tick))}
      </div>
    </div>
    ${isBudget ? differenceNote(sum, budget.usedBytes) : ''}
    <details>
      <summary>${title} by the ${words.step}</summary>
      <table>
        <thead>
          <tr>
            <th scope="col">From (UTC)</th>
            <th scope="col">${title}</th>
          </tr>
        </thead>
        <tbody>
          ${rows}
          <tr>
            <th scope="row">Other times</th>
            <td>${format(0)}</td>
          </tr>
        </tbody>
      </table>
    </details>
  </section>`;
}

export function charts(history: History, span: Span, wallMs: number, budget: BudgetStatus): Html {
  const { stepMs, steps: length } = SPANS[span];
  const steps =
    span === 'period'
      ? history.steps(span, Date.parse(budget.startsAt), Date.parse(budget.resetsAt))
      : history.steps(span, wallMs + 1 - length * stepMs, wallMs + 1);
  const links = SPAN_NAMES.map(
    (name) =>
      html`<a href="?span=${name}#history" aria-current="${String(name === span)}"
        >${SPAN_WORDS[name].link}</a
      >`,
  );
  return html`<div class="row" id="history">
      <h2>History <small>in UTC</small></h2>
      <nav aria-label="Span of the charts">${links}</nav>
    </div>
    <div class="cards">${SERIES.map((series) => chart(span, steps, series, budget))}</div>`;
}
