// Turns the flags into a first config, or checks the config that is already there, and fits the unit to it.
import { accessSync, constants, existsSync, lstatSync } from 'node:fs';
import { isIPv6 } from 'node:net';
import { SCHEMA, loadSettings } from '../../daemon/settings.js';
import { formatEndpoint, requireEndpoint } from '../../net/endpoint.js';
import { parseFlag } from '../../settings/load.js';
import { route as parseRoute } from '../../settings/values.js';
import { StartError } from '../../util/errors.js';
import { fitUnit } from './fit.js';
import { CONFIG, EXAMPLE_TEXT, USER } from './layout.js';
import { isLowPort, needsOfConfig } from './needs.js';
import { placeFile, type Step } from './steps.js';
import { idOf, isRoot } from './system.js';

export interface ConfigFlags {
  readonly route?: string;
  readonly budget?: string;
}

const DEFAULT_PORT = 25601;
const METRICS_PORT = 9601;

function checkFlags({ route, budget }: ConfigFlags): void {
  if (route !== undefined) parseFlag('--route', parseRoute, route);
  if (budget === undefined) return;
  parseFlag('--budget', (raw) => SCHEMA.table.relay_monthly_bytes?.parse(raw), budget);
  if (/^[1-9]\d{0,5}$/.test(budget))
    throw new StartError(`--budget ${budget} is only ${budget} bytes: add a unit, as in 400GB`);
}

function firstConfig({ route, budget }: ConfigFlags): Step[] {
  if (budget === undefined) {
    throw new StartError(
      'a first install needs --budget, the most to send in a month, as in --budget 400GB. ' +
        "Take 90% of your provider's allowance, or give --budget 0 for no limit",
    );
  }
  const { host, port } = requireEndpoint(route ?? `localhost:${DEFAULT_PORT}`);
  const values = {
    bind_addr: formatEndpoint({ host: isIPv6(host) ? '::' : '0.0.0.0', port }),
    ...(route !== undefined && { advertised_routes: [parseRoute(route)] }),
    relay_monthly_bytes: budget.trim(),
    metrics_bind_addr: `127.0.0.1:${port === METRICS_PORT ? METRICS_PORT - 1 : METRICS_PORT}`,
  };
  let text = EXAMPLE_TEXT;
  let says = `Write ${CONFIG}, with`;
  for (const [key, value] of Object.entries(values)) {
    const line = `${key} = ${JSON.stringify(value)}`;
    text = text.replace(new RegExp(`^#${key} = .*`, 'm'), () => line);
    says += `\n    ${line}`;
  }
  const write = () => placeFile(CONFIG, text, 0o640, { gid: idOf('group', USER) });
  return [[says, write], ...fitUnit({ lowPort: isLowPort(port) })];
}

function keptConfig({ route, budget }: ConfigFlags, env: NodeJS.ProcessEnv): Step[] {
  const lines = [`Keep ${CONFIG} as it is`];
  const keep = (...notes: string[]): Step => [[...lines, ...notes].join('\n  '), () => undefined];
  if (route !== undefined) lines.push('--route is ignored: set advertised_routes in that file.');
  if (budget !== undefined)
    lines.push('--budget is ignored: set relay_monthly_bytes in that file.');
  if (isHiddenFromUs(CONFIG))
    return [keep('Only root can read it, so it was not checked, and what it needs is not shown.')];
  if (Object.values(env).some(isAbsentCredential))
    lines.push('Its credentials exist only while the service runs, so it was not checked.');
  else loadSettings({ config: CONFIG, env });
  return [keep(), ...fitUnit(needsOfConfig(env))];
}

const isAbsentCredential = (value = ''): boolean =>
  value.startsWith('/run/credentials/') && !existsSync(value);

function isHiddenFromUs(path: string): boolean {
  try {
    accessSync(path, constants.R_OK);
    return false;
  } catch {
    return !isRoot();
  }
}

/** A dangling symlink counts as a config, so that the install does not overwrite it. */
export const hasConfig = (): boolean => Boolean(lstatSync(CONFIG, { throwIfNoEntry: false }));

/** Throws a StartError if the flags or the existing config cannot be used. */
export function configSteps(flags: ConfigFlags, env: NodeJS.ProcessEnv): Step[] {
  checkFlags(flags);
  return hasConfig() ? keptConfig(flags, env) : firstConfig(flags);
}
