// The wording of a status, which the page and `admin` share.
import { capitalised, dateTime, size } from '../util/text.js';
import type { BudgetStatus, DaemonStatus, PoolStatus } from './protocol.js';

const STATES = {
  serving: 'Serving',
  paused: 'Paused',
  draining: 'Stopping',
  'budget-exhausted': 'Not relaying',
};

const STOP_REASONS = { shutdown: 'a signal told it to', update: 'it has installed an update' };

export const counted = (amount: number, noun: string): string =>
  `${amount} ${noun}${amount === 1 ? '' : 's'}`;

export function headline({ state, stopping, problems: [first, ...others] }: DaemonStatus): string {
  if (stopping) return `Stopping, because ${STOP_REASONS[stopping.reason]}`;
  if (!first) return STATES[state];
  const more = others.length > 0 ? `, and ${others.length} more` : '';
  return `${STATES[state]}. Needs attention: ${first.text}${more}`;
}

/** Says how long a stop may take. It is empty if the daemon is not stopping. */
export function stoppingText({ stopping, counts }: DaemonStatus): string {
  if (!stopping) return '';
  // The default grace is under a minute, so the time needs its seconds.
  const until = stopping.until.replace(/T(.{8}).*/, ' $1 UTC');
  return `It waits for ${counted(counts.circuits, 'open circuit')} to end, until ${until} at the latest.`;
}

export const versionText = ({ version, commit }: DaemonStatus): string =>
  commit ? `${version} (commit ${commit})` : version;

export const bansText = (bans: number): string =>
  bans === 0 ? 'Nobody is banned.' : `${counted(bans, 'ban')} in force. "admin bans" lists them.`;

export function poolText({ members, isStoreUp, isCopying }: PoolStatus): string {
  const store = `The store is ${isStoreUp ? 'up' : 'down'}.`;
  const copying = isCopying ? ' This member is copying the directory.' : '';
  return `${counted(members, 'member')} in view, this one included. ${store}${copying}`;
}

export const problemText = ({ text, cause }: DaemonStatus['problems'][number]): string =>
  capitalised(cause ? `${text} (${cause})` : text);

const AUDIENCES = { ipv4: 'IPv4 peers', ipv6: 'IPv6 peers', trackers: 'trackers' };

/** Returns each route, and who is told it. */
export function routeTexts({ routeUses, listening }: DaemonStatus): [route: string, who: string][] {
  return routeUses.map(({ route, toldTo }) => {
    const names = toldTo.map((audience) => AUDIENCES[audience]).join(' and ');
    const who = names.replace('IPv4 peers and IPv6 peers', 'all peers');
    return [
      route ?? `The address that the peer connected to (it listens on ${listening.join(', ')})`,
      who ? `told to ${who}` : 'told to nobody, so only peers that are given it use it',
    ];
  });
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
