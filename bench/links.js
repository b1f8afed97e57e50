// How long a small message takes beside downloads on a home link. See docs/performance.md.
import { writeFileSync } from 'node:fs';
import { Command, InvalidArgumentError } from 'commander';
import { execute, inProject } from '../test/support/binary.js';
import { findProgram } from '../test/support/needs.js';
import { barChart } from './chart.js';
import { LINKS, WAYS, waysOver } from './links/plan.js';

function parsePattern(text) {
  try {
    return new RegExp(text, 'i');
  } catch (error) {
    throw new InvalidArgumentError(error.message);
  }
}

function parseSeconds(text) {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError('Give a whole number above 0.');
  return Number(text);
}

const program = new Command('npm run bench:links --')
  .option('--only <pattern>', 'choose trials by name, such as "both ways, direct"', parsePattern)
  .option('--seconds <n>', 'how long each trial measures', parseSeconds, 30)
  .option('--chart <file>', 'write an SVG chart')
  .parse();
const { only = /./, seconds, chart } = program.opts();

const nameOf = (link, way) => `${link.name}, ${WAYS[way].label}`;
const chosenWays = (link) => waysOver(link).filter((way) => only.test(nameOf(link, way)));
const links = LINKS.filter((link) => chosenWays(link).length > 0);
if (links.length === 0) {
  const names = LINKS.flatMap((link) => waysOver(link).map((way) => nameOf(link, way)));
  program.error(`--only matches none of these:\n${names.join('\n')}`);
}
if (process.getuid() !== 0) program.error('run it as root, to make network namespaces');
const usesSsh = links.some((link) => chosenWays(link).includes('ssh'));
for (const name of ['ip', 'tc', 'unshare', 'nsenter', ...(usesSsh ? ['ssh', 'sshd'] : [])])
  if (!findProgram(name)) program.error(`${name} is not installed`);

/** Resolves to undefined if the trial fails, so that the others still finish and clean up. */
async function runTrial(link, way) {
  const trial = [inProject('bench/links/trial.js'), link.name, way, `${seconds}`];
  const command = ['--net', process.execPath, ...trial];
  const { code, stdout, stderr } = await execute('unshare', command, { timeout: 0 });
  if (code === 0) return { ...WAYS[way], ...JSON.parse(stdout) };
  console.error(`${nameOf(link, way)} failed:\n${stderr}`);
  process.exitCode = 1;
}

function describe({ medianMs, p95Ms, share, unanswered, sent, lost }) {
  const [median, p95, percent] = [medianMs, p95Ms, 100 * share].map(Math.round);
  const figures = `${median} ms, p95 ${p95} ms, ${percent}% of the link`;
  if (sent) return `${figures}, ${lost} of ${sent} datagrams lost`;
  return unanswered > 0 ? `${figures}, ${unanswered} messages unanswered` : figures;
}

const toBar = ({ label, isOurs, medianMs }) => ({
  value: medianMs,
  text: `${Math.round(medianMs)} ms, ${label}`,
  isOurs,
});

const groups = [];
for (const link of links) {
  console.log(link.name);
  // Each trial has a network of its own and uses little CPU, so a link's trials run together.
  const trials = await Promise.all(chosenWays(link).map((way) => runTrial(link, way)));
  const results = trials.filter(Boolean);
  for (const result of results) console.log(`  ${result.label.padEnd(16)}${describe(result)}`);
  if (results.length > 0) groups.push({ name: link.name, bars: results.map(toBar) });
}
if (chart) writeFileSync(chart, barChart(groups, { sharesScale: true }));
