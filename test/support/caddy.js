import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { launch } from './binary.js';
import { findProgram } from './needs.js';

/** With these, Caddy asks nobody for a certificate, and listens only on its sites' TCP ports, on loopback. */
const OFFLINE = `{
  admin off
  auto_https off
  ocsp_stapling off
  default_bind 127.0.0.1
  servers {
    protocols h1 h2
  }
}`;

/** Runs Caddy with all its files in `cwd`. `sites` is a Caddyfile without global options. */
export function startCaddy(t, cwd, sites) {
  writeFileSync(join(cwd, 'Caddyfile'), `${OFFLINE}\n${sites}`);
  const env = { HOME: cwd, XDG_CONFIG_HOME: cwd, XDG_DATA_HOME: cwd };
  return launch(t, [findProgram('caddy'), 'run', '--config', 'Caddyfile'], { cwd, env });
}
