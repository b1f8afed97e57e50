import type { Command } from 'commander';
import type { Verb } from '../../admin/protocol.js';
import { runAndExit } from '../../util/exit.js';
import { PROGRAM } from '../../version.js';
import type { AdminFlags } from './run.js';

interface Usage {
  readonly description: string;
  readonly argument?: readonly [name: string, description: string];
  readonly options?: readonly (readonly [flags: string, description: string])[];
  readonly examples: readonly string[];
}

const ALL = ['--all', 'print every row, and not only the first 20'] as const;
const RANGE = ['<range>', 'an IP address, or a CIDR range'] as const;

const VERBS: Record<Verb, Usage> = {
  status: {
    description: 'the state, the budget and each current problem',
    examples: ['status --json'],
  },
  top: {
    description: 'addresses by their bytes in the last day',
    options: [['--watch', 'redraw every 2 s, until Ctrl-C'], ALL],
    examples: ['top --watch'],
  },
  circuits: {
    description: 'open circuits, with their ids',
    options: [ALL],
    examples: ['circuits --all'],
  },
  worlds: {
    description: 'worlds and their network ids, recently denied ones too',
    options: [ALL],
    examples: ['worlds'],
  },
  kick: {
    description: "end an address's circuits and connections, or one circuit",
    argument: ['<target>', 'an IP address, a CIDR range or a circuit id'],
    examples: ['kick 203.0.113.7', 'kick 42'],
  },
  ban: {
    description: 'kick an address, drop its records, and deny it',
    argument: RANGE,
    options: [['--for <duration>', 'as in 90s, 10m, 2h or 7d (default: for good)']],
    examples: ['ban 203.0.113.7 --for 2h', 'ban 2001:db8:1::/48'],
  },
  unban: { description: 'lift a ban', argument: RANGE, examples: ['unban 203.0.113.7'] },
  bans: { description: 'the bans, and when each ends', examples: ['bans'] },
  pause: {
    description: 'refuse new reservations and calls; open circuits go on',
    examples: ['pause'],
  },
  resume: { description: 'end a pause', examples: ['resume'] },
  reload: {
    description: 'apply the edited settings, and print what changed',
    examples: ['reload'],
  },
  budget: {
    description: "show this period's count, or set it",
    options: [['--used <size>', "set it, to match your provider's figure"]],
    examples: ['budget --used 120GB'],
  },
};

const examplesText = (examples: readonly string[]): string =>
  ['\nExamples:', ...examples.map((example) => `  ${PROGRAM} admin ${example}`)].join('\n');

const withCommonOptions = (command: Command): Command =>
  command
    .option(
      '--config <file>',
      `the daemon's settings (default: /etc/${PROGRAM}.toml, if it exists)`,
    )
    .option('--json', 'print JSON');

export function addAdminCommands(program: Command): void {
  const admin = withCommonOptions(program.command('admin'))
    .description('see who uses the running daemon, and act on it')
    .allowExcessArguments(false)
    .addHelpText('after', examplesText(['status', 'top --watch', 'ban 203.0.113.7 --for 2h']));
  for (const [verb, usage] of Object.entries(VERBS) as [Verb, Usage][]) {
    const command = admin.command(verb).description(usage.description);
    if (usage.argument) command.argument(...usage.argument);
    for (const option of usage.options ?? []) command.option(...option);
    withCommonOptions(command)
      .addHelpText('after', examplesText(usage.examples))
      .action(() => {
        const flags = command.optsWithGlobals<AdminFlags>();
        return runAndExit(PROGRAM, async () =>
          (await import('./run.js')).runVerb(verb, command.args[0], flags),
        );
      });
  }
}
