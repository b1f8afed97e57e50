import { existsSync, lstatSync, readdirSync, readlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { NO_NEEDS, fitUnit } from './fit.js';
import * as at from './layout.js';
import { hostObstacles } from './obstacles.js';
import { backUpUnit, carryOut, printPlan, when, type Step } from './steps.js';
import { ask, idOf, run, systemctl, unitProperty } from './system.js';

export interface UninstallFlags {
  readonly purge?: true;
  readonly dryRun?: true;
}

const entryAt = (path: string) => lstatSync(path, { throwIfNoEntry: false });

/** Uses the system's `rm`, because Node's can follow a symlink that is swapped in during the removal. */
const remove = (path: string): Step[] =>
  when(Boolean(entryAt(path)), `Remove ${path}`, () => run('rm', ['-rf', path]));

function removeService(): Step[] {
  const isRunning = !['', 'inactive'].includes(unitProperty('ActiveState'));
  const stop = (): void => {
    systemctl('stop', at.UNIT_NAME);
    ask('systemctl', ['reset-failed', at.UNIT_NAME]);
  };
  const removeUnit = (): void => {
    systemctl('disable', at.UNIT_NAME);
    run('rm', ['-f', at.UNIT]);
    systemctl('daemon-reload');
  };
  // npm may have put a command of the same name there.
  const isOurLink =
    entryAt(at.COMMAND_LINK)?.isSymbolicLink() && readlinkSync(at.COMMAND_LINK) === at.COMMAND_COPY;
  return [
    ...when(isRunning, 'Stop the service, which first lets open circuits finish', stop),
    ...fitUnit(NO_NEEDS),
    ...when(existsSync(at.UNIT), `Disable and remove ${at.UNIT}`, removeUnit),
    ...remove(at.SERVICE_DIR),
    ...(isOurLink ? remove(at.COMMAND_LINK) : []),
    ...remove(at.COMMAND_COPY),
  ];
}

/** The config, state, unit backups and the operator's drop-ins. Only --purge removes them. */
function ownPaths(): string[] {
  const units = dirname(at.UNIT);
  const backups = (existsSync(units) ? readdirSync(units) : [])
    .map((name) => join(units, name))
    .filter((path) => /^(.+)\.\d+\.bak$/.exec(path)?.[1] === at.UNIT);
  return [at.CONFIG, at.STATE_DIR, at.DROP_IN_DIR, ...backups].filter((path) => entryAt(path));
}

const purge = (): Step[] => [
  ...ownPaths().flatMap(remove),
  ...when(idOf('passwd', at.USER) !== undefined, `Remove the user ${at.USER}`, () => {
    run('userdel', [at.USER]);
    // Most systems remove the group with its user.
    ask('groupdel', [at.USER]);
  }),
];

export async function uninstall(flags: UninstallFlags): Promise<number> {
  const steps = flags.purge
    ? [...removeService(), ...purge()]
    : [...backUpUnit(), ...removeService()];
  if (flags.dryRun) printPlan(steps, hostObstacles());
  else await carryOut(steps, hostObstacles());
  if (steps.length === 0) console.log('There is nothing to remove.');
  const kept = flags.purge ? [] : ownPaths();
  if (kept.length > 0) {
    const heading = `These are kept for a later install, with the user; "uninstall --purge" removes them:`;
    console.log([heading, ...kept].join('\n  '));
  }
  return 0;
}
