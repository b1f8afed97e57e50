// Each command loads only its own code: monitors run --healthcheck all day.
import { Command } from 'commander';
import { lookUpInHelperProcess } from '../net/lookup-process.js';
import { systemClock, waitUntil } from '../util/clock.js';
import { StartError, ignore } from '../util/errors.js';
import { PROGRAM, VERSION } from '../version.js';

interface Flags {
  readonly config?: string;
  readonly bind?: string;
  readonly healthcheck?: string;
  readonly probe?: string;
  readonly checkConfig?: true;
  readonly printEnv?: true;
}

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
  ${PROGRAM} --healthcheck 127.0.0.1:25601`;

/** How long the exit waits for output that nothing is reading. */
const OUTPUT_FLUSH_MS = 500;

async function run(flags: Flags): Promise<number> {
  if (flags.healthcheck !== undefined) {
    return (await import('./healthcheck.js')).healthcheck(flags.healthcheck);
  }
  if (flags.printEnv) return (await import('./show-settings.js')).printEnv();
  const inputs = { ...flags, env: process.env };
  if (flags.checkConfig) return (await import('./show-settings.js')).checkConfig(inputs);
  if (flags.probe !== undefined) return (await import('./probe.js')).probe(flags.probe, inputs);
  return (await import('./serve.js')).serve(inputs);
}

const flags = new Command(PROGRAM)
  .description(
    'Lets Nodera peers behind NAT register, find each other, and talk through a metered relay.',
  )
  .option('--config <file>', 'read settings from this TOML file')
  .option('--bind <addr>', 'listen here, whatever bind_addr says; port 0 picks one')
  .option('--healthcheck <addr>', 'ask a running service for a page of peers; exit 0 or 1')
  .option('--probe <addr>', 'play two peers against a relay, and say what fails and why')
  .option('--check-config', 'print each setting and where it was set; exit 0 or 1')
  .option('--print-env', 'list the environment variables that are read')
  .version(`${PROGRAM} ${VERSION}`, '-V, --version', 'print the version')
  .helpOption('-h, --help', 'print this help')
  .addHelpText('after', EPILOGUE)
  .parse()
  .opts<Flags>();

lookUpInHelperProcess();
const outputs = [process.stdout, process.stderr];
for (const output of outputs) output.on('error', ignore);
const exitCode = await run(flags).catch((error: unknown) => {
  if (!(error instanceof StartError)) throw error;
  console.error(`${PROGRAM}: ${error.message}`);
  return 1;
});
await waitUntil(systemClock, OUTPUT_FLUSH_MS, () => outputs.every((out) => !out.writableLength));
process.exit(exitCode);
