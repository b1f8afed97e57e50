// Real forward proxies, on the guest's router. Each resolves to its URL.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { launch, scratch } from '../support/binary.js';
import { findProgram } from '../support/needs.js';

const ROUTER_IP = '10.0.1.1';

async function startOnRouter(t, { run, shell, listening }, port, command) {
  shell(
    'router-a',
    `nft add rule ip router input iif lan tcp dport ${port} accept
    nft add rule ip router input ct state established accept`,
  );
  await listening('router-a', port, launch(t, [...run('router-a'), ...command]));
}

/** It allows CONNECT to port 443, and nothing else. */
export async function startSquid(t, network) {
  const config = join(scratch(t), 'squid.conf');
  const lines = [
    `http_port ${ROUTER_IP}:3128`,
    'acl https port 443',
    'http_access allow CONNECT https',
    'http_access deny all',
    'visible_hostname proxy.test',
    'pid_filename none',
    'access_log none',
    'cache_log /dev/null',
    'pinger_enable off',
  ];
  writeFileSync(config, `${lines.join('\n')}\n`);
  // Squid's shared memory has fixed names, and outlives a Squid that is killed.
  const ownMemory = ['sh', '-ec', 'mount -t tmpfs tmpfs /dev/shm; exec "$@"', 'sh'];
  const squid = [findProgram('squid'), '-N', '-d1', '-f', config];
  await startOnRouter(t, network, 3128, [...ownMemory, ...squid]);
  return `http://${ROUTER_IP}:3128`;
}

/** It asks for a password, which has to be percent-encoded in the URL. */
export async function startSocks(t, network) {
  const flags = ['-i', ROUTER_IP, '-p', '1080', '-u', 'guest', '-P', 'p@ss'];
  await startOnRouter(t, network, 1080, [findProgram('microsocks'), ...flags]);
  return `socks5://guest:p%40ss@${ROUTER_IP}:1080`;
}
