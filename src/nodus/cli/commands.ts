// Each command loads only its own code: monitors run --healthcheck all day.
import { Command } from 'commander';
import { describeSettings, variablesOf } from '../../settings/describe.js';
import type { Inputs } from '../../settings/load.js';
import { systemClock } from '../../util/clock.js';
import { runAndExit } from '../../util/exit.js';
import { printable } from '../../util/text.js';
import { VERSION } from '../../version.js';
import { PROGRAM, SCHEMA, loadSettings } from '../settings.js';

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
const dataDir = (): string => loadSettings(inputs()).settings.data_dir;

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
    if (program.args.length > 0)
      program.error('error: the commands are backup, accounts and reset-password; see --help');
    return runAndExit(PROGRAM, run);
  });

program
  .command('backup')
  .allowExcessArguments(false)
  .description('copy the data into a new folder; the relay may be running')
  .argument('<folder>', 'must not exist yet')
  .action((folder: string) =>
    runAndExit(PROGRAM, async () => {
      const shards = await (await import('../maintenance.js')).backUp(dataDir(), folder);
      return print(
        `Backed up the database and ${shards} buffered ${shards === 1 ? 'shard' : 'shards'} to ${folder}.`,
      );
    }),
  );

program
  .command('accounts')
  .allowExcessArguments(false)
  .description("list the accounts' emails")
  .action(() =>
    runAndExit(PROGRAM, async () => {
      const emails = await (await import('../maintenance.js')).listEmails(dataDir(), systemClock);
      return print(emails.map(printable).join('\n') || 'There is no account yet.');
    }),
  );

program
  .command('reset-password')
  .allowExcessArguments(false)
  .description('give an account a new password, print it, and log its devices out')
  .argument('<email>')
  .action((email: string) =>
    runAndExit(PROGRAM, async () =>
      print(await (await import('../maintenance.js')).resetPassword(dataDir(), email, systemClock)),
    ),
  );

await program.parseAsync();
