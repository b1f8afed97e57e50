import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { launch } from './binary.js';
import { findProgram } from './needs.js';

/** With these, Caddy signs any certificate itself, and listens only on its sites' TCP ports, on loopback. */
const OFFLINE = `{
  admin off
  auto_https disable_redirects
  local_certs
  skip_install_trust
  ocsp_stapling off
  default_bind 127.0.0.1
  servers {
    protocols h1 h2
  }
}`;

/** The authority that signs for a site which names no certificate. Caddy makes it as it starts. */
export const caddyAuthority = (cwd) => join(cwd, 'caddy/pki/authorities/local/root.crt');

/**
 * Runs Caddy with all its files in `cwd`. `sites` is a Caddyfile without global options.
 * `prefix` goes before the command, to run it in a namespace.
 */
export function startCaddy(t, cwd, sites, prefix = []) {
  writeFileSync(join(cwd, 'Caddyfile'), `${OFFLINE}\n${sites}`);
  const env = { HOME: cwd, XDG_CONFIG_HOME: cwd, XDG_DATA_HOME: cwd };
  return launch(t, [...prefix, findProgram('caddy'), 'run', '--config', 'Caddyfile'], { cwd, env });
}
