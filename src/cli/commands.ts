// Commands import their code lazily, to keep the frequent --healthcheck cheap.
import { Command } from 'commander';
import { lookUpInHelperProcess } from '../net/lookup-process.js';
import { StartError } from '../util/errors.js';
import { runAndExit } from '../util/exit.js';
import { PROGRAM, VERSION } from '../version.js';
import { addAdminCommands } from './admin/commands.js';
import { addInstallCommands } from './install/commands.js';
import type { JoinFlags, ShareFlags } from './tunnel.js';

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

const PROXY_HELP = 'reach relays only through this http://, https:// or socks5:// proxy';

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
        'error: the commands are share, join, admin, install and uninstall; see --help',
      );
    return runAndExit(PROGRAM, () => run(program.opts<Flags>()));
  });

program
  .command('share')
  .description('offer one TCP service through a relay, and print an invite')
  .allowExcessArguments(false)
  .usage('<[host:]port> --relay <route...> [options]')
  .argument('[service]', '[host:]port; the host defaults to localhost')
  .requiredOption(
    '--relay <route...>',
    'relays as host[:port] or wss://host, in order of preference',
  )
  .option('--key <file>', 'keep the key here, so that the invite stays the same')
  .option('--network <uuid>', "one of a private relay's allowed_network_ids")
  .option('--no-direct', 'stay on the relay, and tell guests none of your addresses')
  .option('--proxy <url>', PROXY_HELP)
  .addHelpText(
    'after',
    `\nExample:\n  ${PROGRAM} share 25565 --relay relay.example.org:25601 --key minecraft.key`,
  )
  .action((given: string | undefined, flags: ShareFlags) => {
    // --relay is variadic, so a service given after it is parsed as the last relay.
    const address = given ?? (flags.relay.length > 1 ? flags.relay.pop() : undefined);
    return runAndExit(PROGRAM, async () =>
      (await import('./tunnel.js')).shareCommand(address, flags),
    );
  });

program
  .command('join')
  .description('make a shared service reachable on this machine')
  .argument('<invite...>', 'the line that share printed')
  .option('--listen <[host:]port>', "listen here (default: the shared port's number, on 127.0.0.1)")
  .option('--no-direct', 'stay on the relay, and tell the host none of your addresses')
  .option('--proxy <url>', PROXY_HELP)
  .addHelpText(
    'after',
    `\nExample:\n  ${PROGRAM} join nodera://relay.example.org:25601/01… --listen 25565`,
  )
  .action((words: string[], flags: JoinFlags) =>
    runAndExit(PROGRAM, async () =>
      (await import('./tunnel.js')).joinCommand(words.join(''), flags),
    ),
  );

addAdminCommands(program);
addInstallCommands(program);

lookUpInHelperProcess();
await program.parseAsync();
