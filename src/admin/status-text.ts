// The wording of a status, which the page and `admin` share.
import { capitalised, dateTime, size } from '../util/text.js';
import type { BudgetStatus, DaemonStatus } from './protocol.js';

const STATES = {
  serving: 'Serving',
  paused: 'Paused',
  draining: 'Stopping',
  'budget-exhausted': 'Not relaying',
};

export function headline({ state, problems: [first, ...others] }: DaemonStatus): string {
  if (!first) return STATES[state];
  const more = others.length > 0 ? `, and ${others.length} more` : '';
  return `${STATES[state]}. Needs attention: ${first.text}${more}`;
}

export const problemText = ({ text, cause }: DaemonStatus['problems'][number]): string =>
  capitalised(cause ? `${text} (${cause})` : text);

export function routesText({ routes, listening }: DaemonStatus): string {
  if (routes.length > 0) return routes.join(', ');
  return `the address that they connect to (it listens on ${listening.join(', ')})`;
}

export const usedText = ({ usedBytes, limitBytes }: BudgetStatus): string =>
  limitBytes === 0
    ? `${size(usedBytes)} used, and no budget is set`
    : `${size(usedBytes)} used, and ${size(Math.max(0, limitBytes - usedBytes))} left of ${size(limitBytes)}`;

export function outlookText(budget: BudgetStatus): string {
  const { usedBytes, limitBytes, expectedBytes, runsOutAt, pacedBytesPerSecond } = budget;
  const reset = dateTime(budget.resetsAt);
  if (limitBytes === 0) return `At this pace, ${size(expectedBytes)} will be used by ${reset}.`;
  if (usedBytes >= limitBytes) return `It is spent, and comes back on ${reset}.`;
  if (pacedBytesPerSecond !== null)
    return `Traffic is paced to ${size(pacedBytesPerSecond)}/s, so that it lasts until ${reset}.`;
  if (runsOutAt && budget.hasPacing)
    return `At this pace it would run out early, so heavy users will be slowed to make it last until ${reset}.`;
  if (runsOutAt)
    return `At this pace it will not last: it runs out on ${dateTime(runsOutAt)}, and comes back on ${reset}.`;
  return `At this pace it will last: about ${size(expectedBytes)} will be used by ${reset}.`;
}
