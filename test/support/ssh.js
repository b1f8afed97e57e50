import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execute, launch, scratch } from './binary.js';
import { findProgram } from './needs.js';
import { until } from './wait.js';
import { freePort } from './wire.js';

/**
 * Starts an sshd of its own, which takes one new key for the present user. `inside` is a command
 * prefix that runs it in another network namespace.
 */
export async function startSshd(t, { host = '127.0.0.1', inside = [] } = {}) {
  const [dir, port] = [scratch(t), await freePort()];
  for (const name of ['host', 'user'])
    await execute('ssh-keygen', ['-q', '-t', 'ed25519', '-N', '', '-f', join(dir, name)]);
  const config = [
    `ListenAddress ${host}:${port}`,
    `HostKey ${dir}/host`,
    `AuthorizedKeysFile ${dir}/user.pub`,
    'PidFile none',
    'StrictModes no',
    'PasswordAuthentication no',
    'Subsystem sftp internal-sftp',
  ];
  writeFileSync(join(dir, 'config'), `${config.join('\n')}\n`);
  // As root, sshd wants this folder, which its own service makes.
  if (process.getuid() === 0) mkdirSync('/run/sshd', { recursive: true });
  const sshd = launch(t, [...inside, findProgram('sshd'), '-D', '-e', '-f', join(dir, 'config')]);
  await until(() => sshd.stderr.includes('Server listening'));
  return { dir, port };
}

export const sshOptions = ({ dir }, port) => [
  ...['-F', '/dev/null', '-i', join(dir, 'user')],
  ...[
    `Port=${port}`,
    'BatchMode=yes',
    'StrictHostKeyChecking=accept-new',
    `UserKnownHostsFile=${dir}/known`,
  ].flatMap((option) => ['-o', option]),
];
