import type { Command } from 'commander';
import { runAndExit } from '../../util/exit.js';
import { PROGRAM } from '../../version.js';
import type { InstallFlags } from './install.js';
import type { UninstallFlags } from './uninstall.js';

const DRY_RUN = ['--dry-run', 'print what would be done, and change nothing'] as const;

const INSTALL_HELP = `
Run it as root, from the single file. Run again, it upgrades, fits the unit to
the config's ports and certificate, and restarts the service. It leaves the
config and the state as they are. If an upgrade fails, it goes back to the old
release.

Examples:
  node ${PROGRAM}-latest.mjs install --route relay.example.org:25601 --budget 400GB
  node ${PROGRAM}-latest.mjs install --dry-run   # what an upgrade would do`;

const UNINSTALL_HELP = `
Examples:
  ${PROGRAM} uninstall
  ${PROGRAM} uninstall --purge --dry-run`;

export function addInstallCommands(program: Command): void {
  program
    .command('install')
    .description('install or upgrade the relay as a systemd service, and probe it')
    .allowExcessArguments(false)
    .option('--route <host:port>', 'how peers reach this host; the relay listens on that port')
    .option('--budget <size>', 'the most to send in a month, as in 400GB; 0 is no limit')
    .option(...DRY_RUN)
    .addHelpText('after', INSTALL_HELP)
    .action((flags: InstallFlags) =>
      runAndExit(PROGRAM, async () => (await import('./install.js')).install(flags)),
    );

  program
    .command('uninstall')
    .description('stop and remove the service, and keep its config and state')
    .allowExcessArguments(false)
    .option('--purge', "also remove the config, the user, and the state with the relay's identity")
    .option(...DRY_RUN)
    .addHelpText('after', UNINSTALL_HELP)
    .action((flags: UninstallFlags) =>
      runAndExit(PROGRAM, async () => (await import('./uninstall.js')).uninstall(flags)),
    );
}
