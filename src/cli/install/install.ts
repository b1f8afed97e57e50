import { mkdir, readFile, stat } from 'node:fs/promises';
import { loadSettings, type Settings } from '../../daemon/settings.js';
import { requireEndpoint } from '../../net/endpoint.js';
import { canonicalRoute } from '../../net/transport/route.js';
import type { Inputs } from '../../settings/load.js';
import { PROGRAM, VERSION } from '../../version.js';
import { configSteps, hasConfig, type ConfigFlags } from './config.js';
import * as at from './layout.js';
import { fileObstacles, hostObstacles, nodeObstacles } from './obstacles.js';
import { Rollback } from './rollback.js';
import { probeLocally, restart } from './start.js';
import { backUpUnit, carryOut, placeFile, placeLink, printPlan, type Step } from './steps.js';
import { idOf, run, serviceEnvironment, systemctl } from './system.js';

export interface InstallFlags extends ConfigFlags {
  readonly dryRun?: true;
}

export async function install(flags: InstallFlags): Promise<number> {
  const env = serviceEnvironment();
  const obstacles = [...fileObstacles(), ...hostObstacles(), ...nodeObstacles(env)];
  const starts = hasConfig()
    ? 'Enable and restart the service, which first lets open circuits finish'
    : 'Enable and start the service';
  const rollback = new Rollback();
  const steps: Step[] = [
    ...rollback.steps(),
    ...(idOf('passwd', at.USER) === undefined ? [MAKE_USER] : []),
    ...configSteps(flags, env),
    [`Copy this file to ${at.SERVICE_COPY}, for the service`, copyForService],
    [`Copy it to ${at.COMMAND_COPY}, and link ${at.COMMAND_LINK} to that`, copyForCommand],
    ...backUpUnit(),
    [`Write ${at.UNIT}`, () => placeFile(at.UNIT, at.UNIT_TEXT, 0o644)],
    [starts, enableAndRestart],
    ['Probe it from this host', () => probeLocally(serviceInputs())],
  ];
  if (flags.dryRun) {
    printPlan(steps, obstacles);
  } else {
    await carryOut(steps, obstacles, () => rollback.goBack());
    console.log(whatNext(loadSettings(serviceInputs()).settings));
  }
  return 0;
}

/** A function, because systemd reports new drop-ins only after the install's daemon-reload. */
const serviceInputs = (): Inputs => ({ config: at.CONFIG, env: serviceEnvironment() });

const MAKE_USER: Step = [
  `Make the user ${at.USER}`,
  () => {
    const group = idOf('group', at.USER) === undefined ? ['--user-group'] : ['--gid', at.USER];
    const account = ['--shell', '/usr/sbin/nologin', '--home-dir', at.STATE_DIR];
    run('useradd', ['--system', ...group, ...account, at.USER]);
  },
];

/** In the single-file build, `import.meta.filename` is the whole program. */
const ownFile = (): Promise<Buffer> => readFile(import.meta.filename);

/** The copy gets the same owner as its folder, so that self-update keeps working. */
async function copyForService(): Promise<void> {
  await mkdir(at.SERVICE_DIR, { recursive: true });
  await placeFile(at.SERVICE_COPY, await ownFile(), 0o755, await stat(at.SERVICE_DIR));
}

async function copyForCommand(): Promise<void> {
  await placeFile(at.COMMAND_COPY, await ownFile(), 0o755);
  await placeLink(at.COMMAND_LINK, at.COMMAND_COPY);
}

async function enableAndRestart(): Promise<void> {
  systemctl('daemon-reload');
  systemctl('enable', at.UNIT_NAME);
  await restart();
}

function whatNext({ bind_addr, advertised_routes: [route] }: Settings): string {
  const ports = [...new Set([bind_addr].flat().map((address) => requireEndpoint(address).port))];
  const address = route ? canonicalRoute(route) : `<this host>:${String(ports[0])}`;
  return `
${PROGRAM} ${VERSION} is running. Next:
  1. Open TCP port ${ports.join(' and ')} in this host's firewall and in your provider's.
  2. From another machine: ${PROGRAM} --probe ${address}
  3. Here, to see how it is doing: ${PROGRAM} admin status`;
}
