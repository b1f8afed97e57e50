// Commands import their code lazily, to keep the frequent --healthcheck cheap.
import { Command } from 'commander';
import { describeSettings, variablesOf } from '../../settings/describe.js';
import type { Inputs } from '../../settings/load.js';
import { runAndExit } from '../../util/exit.js';
import { VERSION } from '../../version.js';
import type { Verb } from '../control/verbs.js';
import { PROGRAM, SCHEMA, loadSettings, type Settings } from '../settings.js';

interface Flags extends Omit<Inputs, 'env'> {
  readonly healthcheck?: string;
  readonly checkConfig?: true;
  readonly printEnv?: true;
}

const EPILOGUE = `
Settings come from the defaults, then --config, then NODUS_RELAY_<KEY> variables,
then the flags. With none of them it serves on 127.0.0.1:8080, from ./nodus-data.
SIGTERM lets transfers finish for up to 30 s.

Examples:
  ${PROGRAM} --config nodus-relay.toml
  ${PROGRAM} --healthcheck http://127.0.0.1:8080
  ${PROGRAM} backup backups/monday --config nodus-relay.toml`;

const inputs = (): Inputs => ({ ...program.opts<Flags>(), env: process.env });

function print(text: string): number {
  console.log(text);
  return 0;
}

async function run(): Promise<number> {
  const flags = program.opts<Flags>();
  if (flags.healthcheck !== undefined)
    return (await import('./healthcheck.js')).healthcheck(flags.healthcheck);
  if (flags.printEnv) return print([...variablesOf(SCHEMA), 'PORT'].sort().join('\n'));
  if (flags.checkConfig) return print(describeSettings(SCHEMA, loadSettings(inputs())));
  return (await import('./serve.js')).serve(loadSettings(inputs()));
}

const program: Command = new Command(PROGRAM)
  .description("Lets a Nodus storage node and its owner's devices meet, sync and move files.")
  .option('--config <file>', 'read settings from this TOML file')
  .option('--bind <addr>', 'listen here, whatever bind_addr says; port 0 picks one')
  .option('--data-dir <folder>', 'keep the data here, whatever data_dir says')
  .option('--healthcheck <url>', 'ask a running relay whether it is healthy; exit 0 or 1')
  .option('--check-config', 'print each setting and where it was set; exit 0 or 1')
  .option('--print-env', 'list the environment variables that are read')
  .version(`${PROGRAM} ${VERSION}`, '-V, --version', 'print the version')
  .helpOption('-h, --help', 'print this help')
  .configureHelp({ showGlobalOptions: true })
  .addHelpText('after', EPILOGUE)
  .allowExcessArguments()
  .action(() => {
    const names = program.commands.map((command) => command.name()).join(', ');
    if (program.args.length > 0) program.error(`error: the commands are ${names}; see --help`);
    return runAndExit(PROGRAM, run);
  });

/** `work` resolves to the text to print. */
function addCommand(
  usage: string,
  description: string,
  work: (settings: Settings, argument: string) => Promise<string>,
): void {
  const command = program.command(usage).description(description).allowExcessArguments(false);
  command.action(() => {
    const { healthcheck, checkConfig, printEnv } = program.opts<Flags>();
    // Refuse these flags, or a user could mistake --check-config for a dry run of the command.
    if (healthcheck !== undefined || checkConfig || printEnv)
      program.error('error: --healthcheck, --check-config and --print-env take no command');
    return runAndExit(PROGRAM, async () =>
      print(await work(loadSettings(inputs()).settings, command.args[0] ?? '')),
    );
  });
}

function addVerb(verb: Verb, parameter: string, description: string): void {
  addCommand(`${verb} ${parameter}`.trim(), description, async (settings, argument) =>
    (await import('../control/access.js')).runVerb(settings, verb, argument),
  );
}

addCommand(
  'backup <folder>',
  'copy the data into a new folder; the relay may be running',
  async (settings, folder) =>
    (await import('../control/backup.js')).backUp(settings.data_dir, folder),
);
addCommand(
  'restore <folder>',
  'replace the data with a backup; the relay must be stopped',
  async (settings, folder) => (await import('../control/restore.js')).restore(settings, folder),
);
addVerb('accounts', '', "list the accounts' emails");
addVerb('nodes', '', "list every account's nodes");
addVerb('allow', '<email>', 'let this email register in the next 24 hours');
addVerb(
  'reset-password',
  '<email>',
  'give an account a new password, print it, and log its devices out',
);
addVerb('revoke-node', '<id>', 'shut out a dead or stolen node');
addVerb(
  'delete-account',
  '<email>',
  'delete an account and all that the relay has of it, for good',
);

await program.parseAsync();
