import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { launch } from './binary.js';
import { findProgram } from './needs.js';

/** Runs nginx as one process, with all its files in `cwd`. `block` goes into its `http` section. */
export function startNginx(t, cwd, block) {
  const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map(
    (name) => `${name}_temp_path ${name};`,
  );
  const config = `daemon off; master_process off; pid pid; events {}
    http { access_log access.log; ${temporary.join(' ')} ${block} }`;
  writeFileSync(join(cwd, 'nginx.conf'), config);
  return launch(t, [findProgram('nginx'), '-p', cwd, '-c', 'nginx.conf', '-e', 'stderr']);
}
