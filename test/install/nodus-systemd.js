// Follows the guide of nodus-relay under real systemd, in a container. It needs what `systemd.js` needs.
import { mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { execute, inProject, scratch } from '../support/binary.js';
import { until } from '../support/wait.js';
import { bootContainer } from './container.js';

const blocks = [...readFileSync(inProject('docs/nodus.md'), 'utf8').matchAll(/```sh\n(.+?)```/gs)];
const blockWith = (text) =>
  blocks.map(([, commands]) => commands).find((commands) => commands.includes(text));

// The container has no network and no npm, so the package is installed outside it, and copied in.
t.setTimeout(900_000);
const files = join(scratch(t), 'files');
mkdirSync(files);
await execute('npm', ['pack', '--ignore-scripts', '--pack-destination', files], {
  cwd: inProject(''),
});
const STRICT_UMASK = 'umask 027\n';
const [installStep, ...otherSteps] = blockWith('useradd').split('\n');
await execute('sh', ['-ec', STRICT_UMASK + installStep], {
  cwd: files,
  env: { npm_config_prefix: join(files, 'local') },
});
const { attempt, sh } = await bootContainer(t, files);

const isHealthy = async () =>
  (await attempt('nodus-relay --healthcheck 127.0.0.1:8080')).code === 0;
function statusOf(path, password) {
  const device = { device_id: 'test', device_public_key: Buffer.alloc(32).toString('base64') };
  const body = JSON.stringify(JSON.stringify({ email: 'you@example.org', password, ...device }));
  return sh(
    `node -e 'fetch("http://127.0.0.1:8080${path}", { method: "POST", body: ${body} }).then((r) => console.log(r.status))'`,
  );
}

t.test('it is set up under a strict umask, and serves under its hardened unit', async (t) => {
  const steps = otherSteps
    .join('\n')
    .replace('$(npm root --global)', '/usr/local/lib/node_modules');
  await sh(`${STRICT_UMASK}cp -a /mnt/local /usr/\n${steps}`);
  await until(isHealthy, 60_000, 200);
  t.equal(await statusOf('/auth/register', 'the first password'), '201');
  const exposure = /exposure level for \S+ ([\d.]+)/.exec(
    await sh('systemd-analyze security nodus-relay'),
  );
  t.ok(Number(exposure[1]) <= 2, exposure[0]);
});

t.test('a backup is restored, and a password that was reset since stays so', async (t) => {
  const commands = STRICT_UMASK + blockWith('runuser');
  const printed = await sh(
    `${commands}${blockWith('relay backup')}relay reset-password you@example.org`,
  );
  const [email, , password] = printed.split('\n');
  t.equal(email, 'you@example.org');
  t.equal(await statusOf('/auth/login', password), '200');
  t.match(await attempt('cd /var/lib/nodus-relay; nodus-relay accounts'), {
    code: 1,
    stderr: 'another user',
  });

  await sh('systemctl stop nodus-relay');
  t.equal(await sh('systemctl show --value --property Result nodus-relay'), 'success');
  t.match(await sh(commands + blockWith('relay restore')), 'POST /rebuild');
  await until(isHealthy, 60_000, 200);
  t.equal(await statusOf('/auth/login', 'the first password'), '401');
  t.equal(await statusOf('/auth/login', password), '200');
});
