// How each verb's result is printed.
import type { DaemonStatus, Kicked, ReloadReport, Results, Verb } from '../../admin/protocol.js';
import {
  bansText,
  counted,
  headline,
  outlookText,
  poolText,
  problemText,
  routeTexts,
  stoppingText,
  usedText,
  versionText,
} from '../../admin/status-text.js';
import { TUNNEL_NETWORK } from '../../tunnel/invite.js';
import { formatUuid } from '../../wire/ids.js';
import { dateTime, duration, size } from '../../util/text.js';
import { table } from './table.js';

/** This many hex digits of a genesis hash tell worlds apart. `--json` has the rest. */
const GENESIS_DIGITS = 12;

const kickedText = ({ circuits, connections }: Kicked): string =>
  `Ended ${counted(circuits, 'circuit')} and ${counted(connections, 'other connection')}.`;

const termText = (until: string): string =>
  `until ${dateTime(until)}, which is ${duration(Math.ceil((Date.parse(until) - Date.now()) / 1000))} from now`;

/** Labels for network ids that anyone may use, so that an operator does not mistake them for a friend's. */
const WORLD_NOTES = new Map([
  [formatUuid(TUNNEL_NETWORK), 'any tunnel'],
  [formatUuid('0'.repeat(32)), 'probes'],
]);

function statusLines(status: DaemonStatus): string[] {
  const { counts, budget, stopping, pool } = status;
  // After an upgrade, a daemon that has not been restarted may be too old to send these.
  const { bans, routeUses, transports } = status as Partial<DaemonStatus>;
  const webSockets = (transports?.ws ?? 0) + (transports?.wss ?? 0);
  const routes = routeUses ? routeTexts(status).map((parts) => parts.join(': ')) : status.routes;
  const labelled = (label: string, lines: readonly string[]): string[] =>
    lines.map((line, index) => (index === 0 ? label : '').padEnd(12) + line);
  return [
    headline(status),
    ...(stopping ? [`  ${stoppingText(status)}`] : []),
    ...status.problems.flatMap((problem) => [`  ! ${problemText(problem)}`, `    ${problem.cure}`]),
    '',
    `Version     ${versionText(status)}`,
    `Up for      ${duration(status.uptimeSeconds)}`,
    ...labelled('Routes', routes),
    `Directory   ${counted(counts.records, 'record')} in ${counted(counts.worlds, 'world')}`,
    `Relay       ${counted(counts.circuits, 'circuit')}, ${counted(counts.reservations, 'reservation')}, ${counted(counts.connections, 'connection')}${webSockets > 0 ? ` (${webSockets} by WebSocket)` : ''}`,
    ...labelled('Budget', [usedText(budget), outlookText(budget)]),
    ...labelled('Bans', bans === undefined ? [] : [bansText(bans)]),
    ...labelled('Pool', pool ? [poolText(pool)] : []),
  ];
}

function reloadLines({ changes, needRestart, problems, tlsFault }: ReloadReport): string[] {
  if (problems.length > 0)
    return ['Not reloaded, so nothing has changed:', ...problems.map((problem) => `  ${problem}`)];
  const lines = [
    ...changes.map(
      ({ key, from, to }) => `  ${key}: ${JSON.stringify(from)} -> ${JSON.stringify(to)}`,
    ),
    ...needRestart.map((key) => `  ${key}: not applied, because it needs a restart`),
    ...(tlsFault ? [`  The TLS files were not taken up: ${tlsFault}`] : []),
  ];
  return lines.length > 0 ? ['Reloaded:', ...lines] : ['Reloaded. No setting has changed.'];
}

function deniedKeyLines(worlds: Results['worlds'], maxRows: number): string[] {
  const rows = worlds.flatMap(({ genesisHash, deniedKeys }) =>
    deniedKeys.map((key) => ({ key, genesisHash })),
  );
  if (rows.length === 0) return [];
  return [
    '',
    ...table(rows, maxRows, '', [
      ['KEY THAT allowed_keys LACKS', (row) => row.key],
      ['GENESIS', (row) => row.genesisHash.slice(0, GENESIS_DIGITS)],
    ]),
  ];
}

export const VIEWS: { [V in Verb]: (result: Results[V], maxRows: number) => string[] } = {
  status: statusLines,
  top: (rows, maxRows) =>
    table(rows, maxRows, 'Nobody has used the relay lately.', [
      ['ADDRESS', (row) => row.address],
      ['LAST DAY', (row) => size(row.bytes), 'right'],
      ['NOW', (row) => `${size(row.bytesPerSecond)}/s`, 'right'],
      ['CIRCUITS', (row) => row.circuits, 'right'],
      ['CONNECTIONS', (row) => row.connections, 'right'],
      ['RECORDS', (row) => row.records, 'right'],
    ]),
  circuits: (rows, maxRows) =>
    table(rows, maxRows, 'No circuit is open.', [
      ['ID', (row) => row.id, 'right'],
      ['CALLER', (row) => row.caller],
      ['HOST', (row) => row.host],
      ['TRANSPORTS', (row) => `${row.callerTransport ?? 'pool'}, ${row.hostTransport ?? 'pool'}`],
      ['CARRIED', (row) => size(row.bytes), 'right'],
      ['AGE', (row) => duration(row.ageSeconds), 'right'],
    ]),
  worlds: (rows, maxRows) =>
    table(rows, maxRows, 'No world is in use.', [
      ['NETWORK ID', (row) => row.networkId],
      ['GENESIS', (row) => row.genesisHash.slice(0, GENESIS_DIGITS)],
      ['RECORDS', (row) => row.records, 'right'],
      ['LAST DAY', (row) => size(row.bytes), 'right'],
      ['DENIED', (row) => row.deniedRequests, 'right'],
      ['', (row) => WORLD_NOTES.get(row.networkId) ?? ''],
    ]).concat(deniedKeyLines(rows, maxRows)),
  kick: (kicked) => [kickedText(kicked)],
  ban: (ban) => [
    `Banned ${ban.range} ${ban.until ? termText(ban.until) : 'for good'}.`,
    `${kickedText(ban)} Dropped ${counted(ban.records, 'record')}.`,
  ],
  unban: ({ range, isStillDenied }) => [
    `Unbanned ${range}.`,
    ...(isStillDenied
      ? ['It is still denied, by another ban, denied_addresses or allowed_addresses.']
      : []),
  ],
  bans: (rows) =>
    table(rows, Infinity, 'Nobody is banned.', [
      ['RANGE', (row) => row.range],
      ['UNTIL', (row) => (row.until ? dateTime(row.until) : 'for good')],
    ]),
  pause: () => ['Paused. Open circuits go on. "admin resume" or a restart ends the pause.'],
  resume: ({ state }) => [state === 'serving' ? 'Serving.' : 'Resumed, but the budget is spent.'],
  reload: reloadLines,
  budget: (budget) => [
    `${usedText(budget)}, since ${dateTime(budget.startsAt)}.`,
    outlookText(budget),
  ],
};
