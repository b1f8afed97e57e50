// Commands import their code lazily, to keep the frequent --healthcheck cheap.
import { Command } from 'commander';
import { lookUpInHelperProcess } from '../net/lookup-process.js';
import { StartError } from '../util/errors.js';
import { runAndExit } from '../util/exit.js';
import { PROGRAM, VERSION } from '../version.js';
import { addAdminCommands } from './admin/commands.js';
import { addInstallCommands } from './install/commands.js';
import { addTunnelCommands } from './tunnel/commands.js';

interface Flags {
  readonly config?: string;
  readonly bind?: string;
  readonly healthcheck?: string;
  readonly probe?: string;
  readonly proxy?: string;
  readonly checkConfig?: true;
  readonly printEnv?: true;
}

const PROXY_USES = '--proxy goes with share, join or --probe';

const EPILOGUE = `
Settings come from the defaults, then --config, then NODERA_RENDEZVOUS_<KEY>
variables, then --bind. With none of them it serves on 0.0.0.0:25601.

Signals:
  SIGTERM, SIGINT  send reserved peers away, let circuits finish, then exit 0
  SIGHUP           reload limits, lists and the log level
  SIGUSR1, SIGUSR2 logged and ignored

Examples:
  ${PROGRAM} --config nodera-rendezvous.toml
  NODERA_RENDEZVOUS_LOG_LEVEL=debug ${PROGRAM} --bind "[::]:25601"
  ${PROGRAM} --healthcheck 127.0.0.1:25601
  ${PROGRAM} admin status`;

async function run(flags: Flags): Promise<number> {
  if (flags.proxy !== undefined && flags.probe === undefined) throw new StartError(PROXY_USES);
  if (flags.healthcheck !== undefined) {
    return (await import('./healthcheck.js')).healthcheck(flags.healthcheck);
  }
  if (flags.printEnv) return (await import('./show-settings.js')).printEnv();
  const inputs = { ...flags, env: process.env };
  if (flags.checkConfig) return (await import('./show-settings.js')).checkConfig(inputs);
  if (flags.probe !== undefined)
    return (await import('./probe.js')).probe(flags.probe, inputs, flags.proxy);
  return (await import('./serve.js')).serve(inputs);
}

const program: Command = new Command(PROGRAM)
  .description(
    'Lets Nodera peers behind NAT register, find each other, and talk through a metered relay.',
  )
  .option('--config <file>', 'read settings from this TOML file')
  .option('--bind <addr>', 'listen here, whatever bind_addr says; port 0 picks one')
  .option('--healthcheck <route>', 'ask a running service for a page of peers; exit 0 or 1')
  .option('--probe <route>', 'try each way into a relay, and say what fails and why')
  .option('--proxy <url>', 'make --probe go through this proxy')
  .option('--check-config', 'print each setting and where it was set; exit 0 or 1')
  .option('--print-env', 'list the environment variables that are read')
  .version(`${PROGRAM} ${VERSION}`, '-V, --version', 'print the version')
  .helpOption('-h, --help', 'print this help')
  .addHelpText('after', EPILOGUE)
  .enablePositionalOptions()
  // Traffic must never go direct because --proxy stood before the command.
  .hook('preSubcommand', (_, command) => {
    const { proxy } = program.opts<Flags>();
    if (proxy === undefined) return;
    if (!command.options.some(({ long }) => long === '--proxy'))
      program.error(`error: ${PROXY_USES}`);
    command.setOptionValue('proxy', proxy);
  })
  .allowExcessArguments()
  .action(() => {
    if (program.args.length > 0)
      program.error(
        'error: the commands are share, join, invite, admin, install and uninstall; see --help',
      );
    return runAndExit(PROGRAM, () => run(program.opts<Flags>()));
  });

addTunnelCommands(program);
addAdminCommands(program);
addInstallCommands(program);

lookUpInHelperProcess();
await program.parseAsync();
