// Runs the server's and the relay's own tests over the other transports:
//   npm run test:transports -- [memory] [ws] [wss]
import { spawnSync } from 'node:child_process';
import { readFileSync, readdirSync } from 'node:fs';
import { scratch } from './support/binary.js';
import { selfSigned } from './support/certificate.js';
import { withTeardown } from './support/script.js';

const names = process.argv.length > 2 ? process.argv.slice(2) : ['memory', 'ws', 'wss'];
// The other files open no connection.
const files = ['test/server', 'test/relay']
  .flatMap((folder) => readdirSync(folder).map((name) => `${folder}/${name}`))
  .filter((path) => readFileSync(path, 'utf8').includes('startOnFakeClock'));

await withTeardown(async (t) => {
  const { cert } = await selfSigned(scratch(t));
  for (const TRANSPORT of names) {
    const env = { ...process.env, TRANSPORT, NODE_EXTRA_CA_CERTS: cert };
    const { status } = spawnSync('npx', ['tap', '--fail-skip', ...files], {
      env,
      stdio: 'inherit',
    });
    if (status !== 0) process.exitCode = 1;
  }
});
