// Builds config/Dockerfile with Podman and runs it, alone and from config/compose.yml.
// Needs root, Debian's mirror and the npm registry, but no image registry.
import { cpSync, existsSync, readFileSync, realpathSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import t from 'tap';
import { BINARY, execute, inProject, launch, scratch } from '../support/binary.js';
import { findProgram, needs, unless } from '../support/needs.js';
import { until } from '../support/wait.js';
import { debianRoot } from './debian-root.js';

const BASE = 'localhost/debian-node';
const IMAGE = 'localhost/nodera-rendezvous';
const ROUTE = '127.0.0.1:25601';
const COMPOSE_FILE = inProject('config/compose.yml');
const openFilesIn = (limits) => Number(/^Max open files +\d+ +(\d+)/m.exec(limits)[1]);
const eventually = (check) => until(check, 60_000, 200);

async function run([command, ...args], options) {
  const { code, stdout, stderr } = await execute(command, args, { timeout: 400_000, ...options });
  const output = JSON.stringify((stdout + stderr).slice(-3000));
  if (code !== 0) throw new Error(`${command} ${args.join(' ')} ended with ${code}: ${output}`);
  return stdout.trim();
}

/** Podman asks for higher limits than its own, and not every root may raise them. */
const podmanSettings = (dir) => `
[containers]
cgroups = "no-conmon"
log_driver = "k8s-file"
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
[network]
network_config_dir = "${dir}/networks"
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
lock_type = "file"
tmp_dir = "${dir}/engine"
image_copy_tmp_dir = "${dir}"
`;

/** Podman and runc write to these two folders, wherever the storage is. */
const FIRST_PROCESS = `
  mount --mkdir -t tmpfs tmpfs /var/lib/containers
  mount --mkdir -t tmpfs tmpfs /run/runc
  ip link set lo up
  echo ready
  read
`;

/** Namespaces and storage for Podman, so that no process, mount, port or file outlives the test. */
async function startHost(t) {
  const dir = scratch(t);
  const cgroup = `/${basename(dir)}`;
  const removeCgroups = ['/sys/fs/cgroup', '-type', 'd', '-path', `*${cgroup}*`, '-delete'];
  t.teardown(() => eventually(async () => (await execute('find', removeCgroups)).code === 0));
  const env = {
    CONTAINERS_CONF: join(dir, 'containers.conf'),
    CONTAINERS_STORAGE_CONF: join(dir, 'storage.conf'),
    DOCKER_HOST: `unix://${dir}/api.sock`,
    // Otherwise "docker-compose exec" needs the docker command, and health checks leave timers.
    COMPOSE_INTERACTIVE_NO_CLI: '1',
    DISABLE_HC_SYSTEMD: 'true',
    TMPDIR: dir,
  };
  writeFileSync(env.CONTAINERS_CONF, podmanSettings(dir));
  const storage = `driver = "overlay"\ngraphroot = "${dir}/storage"\nrunroot = "${dir}/run"`;
  writeFileSync(env.CONTAINERS_STORAGE_CONF, `[storage]\n${storage}\n`);
  const unshare = ['unshare', '--net', '--pid', '--mount-proc', '--kill-child'];
  const first = launch(t, [...unshare, 'bash', '-ec', FIRST_PROCESS]);
  await until(() => {
    if (first.child.exitCode !== null) throw new Error(`no namespaces: ${first.stderr}`);
    return first.stdout;
  });
  const ns = `/proc/${first.child.pid}/ns`;
  const online = ['nsenter', `--mount=${ns}/mnt`, `--pid=${ns}/pid_for_children`];
  const offline = [...online, `--net=${ns}/net`];
  const build = ['podman', 'build', '--format=docker', '--pull-never', '--layers=false'];
  build.push('--network=host', `--cgroup-parent=${cgroup}`);
  return {
    dir,
    cgroup,
    /** Keeps this machine's network, for the npm registry. */
    build: (...args) => run([...online, ...build, ...args], { env }),
    run: (command, more) => run([...offline, ...command], { env: { ...env, ...more } }),
    podman: (...args) => run([...offline, 'podman', ...args], { env }),
    launch: (t, command) => launch(t, ['nsenter', `--net=${ns}/net`, ...command]),
  };
}

/** Stands in for the official image: Debian, this machine's Node and npm, and a user named node. */
async function buildBase(host) {
  const context = join(host.dir, 'base');
  const npmSetting = (key) => run(['npm', 'config', 'get', key]);
  cpSync(process.execPath, join(context, 'bin/node'));
  cpSync(join(realpathSync(findProgram('npm')), '../..'), join(context, 'lib/npm'), {
    recursive: true,
  });
  const authorities = [await npmSetting('cafile'), process.env.NODE_EXTRA_CA_CERTS]
    .filter((path) => path && existsSync(path))
    .map((path) => readFileSync(path, 'utf8'));
  writeFileSync(join(context, 'authorities.pem'), authorities.join('\n'));
  await run(['tar', '-cf', join(host.dir, 'debian.tar'), '-C', await debianRoot(), '.']);
  await host.podman('import', join(host.dir, 'debian.tar'), 'localhost/debian');
  const steps = [
    'FROM localhost/debian',
    'COPY . /usr/local',
    'ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin',
    'ENV NODE_EXTRA_CA_CERTS=/usr/local/authorities.pem',
    `ENV NPM_CONFIG_REGISTRY=${await npmSetting('registry')} NPM_CONFIG_AUDIT=false`,
    'RUN ln -s ../lib/npm/bin/npm-cli.js /usr/local/bin/npm && useradd --uid 1000 -m node',
  ];
  writeFileSync(join(host.dir, 'Containerfile'), steps.join('\n'));
  await host.build('-f', join(host.dir, 'Containerfile'), '-t', BASE, context);
}

/** Builds from the context and the file that compose.yml names. */
async function buildImage(host) {
  const config = await host.run(['docker-compose', '-f', COMPOSE_FILE, 'config'], {
    RELAY_ROUTE: ROUTE,
  });
  const [, context, file] = /context: (.+)\n +dockerfile: (.+)/.exec(config);
  await host.build('-f', join(context, file), `--build-arg=BASE=${BASE}`, '-t', IMAGE, context);
}

/** Serves Docker's API from Podman, and resolves to a function that runs docker-compose on it. */
async function startCompose(host, nofile) {
  // It ends with the namespaces.
  host.podman('system', 'service', '--time=0', `unix://${host.dir}/api.sock`).catch(() => {});
  await eventually(() => existsSync(join(host.dir, 'api.sock')));
  const relay = { image: IMAGE, cgroup_parent: host.cgroup, ulimits: { nofile, nproc: 4096 } };
  const override = join(host.dir, 'override.yml');
  writeFileSync(override, JSON.stringify({ services: { relay } }));
  const command = ['docker-compose', '-p', 'test', '-f', COMPOSE_FILE, '-f', override];
  return (args, env) => host.run([...command, ...args], { RELAY_ROUTE: ROUTE, ...env });
}

/** Resolves to the log line with which the container's daemon started. */
async function started(host, name) {
  const logs = () => host.run(['sh', '-c', `podman logs ${name} 2>&1`]);
  await eventually(async () => (await logs()).includes('listening on'));
  return JSON.parse(/^.*"msg":"started".*$/m.exec(await logs())[0]);
}

/** Opens a circuit, and sends a last word through it once the relay says that it is draining. */
const LAST_WORD = `
  import { Dialler } from '${new URL('../support/wire.js', import.meta.url)}';
  const relay = new Dialler({ teardown() {} }, 25601);
  const holder = await relay.reserve('0'.repeat(96), '1'.repeat(32));
  const { host, caller } = await relay.circuit();
  console.log('open');
  console.log((await holder.next()).type, await caller.reaches(host, 'last word'));
  relay.hangUp();
`;

const GET_METRICS = "console.log(await (await fetch('http://127.0.0.1:9601/metrics')).text())";

const options = {
  ...needs('podman', 'runc', 'docker-compose', 'debootstrap', 'ip'),
  ...unless(process.getuid?.() === 0, 'needs root'),
  timeout: 900_000,
};

t.test('the image', options, async (t) => {
  const host = await startHost(t);
  const { podman } = host;
  const probe = () => host.run([BINARY, '--probe', ROUTE]);
  const start = async (name, ...args) => {
    const flags = ['--pull=never', '--network=host', `--cgroup-parent=${host.cgroup}`];
    await podman('run', '-d', `--name=${name}`, ...flags, '-v', 'state:/data', IMAGE, ...args);
    return started(host, name);
  };
  await buildBase(host);
  await buildImage(host);

  await t.test('serves, drains, and keeps its identity on the volume', async (t) => {
    const { nodeId } = await start('first');
    t.match(await probe(), /ok +circuit/);
    t.match(await podman('exec', 'first', 'cat', '/proc/1/status'), /^Uid:(\t1000){4}$/m);
    await t.resolves(podman('healthcheck', 'run', 'first'), 'it is healthy');

    const peers = host.launch(t, [process.execPath, '--input-type=module', '-e', LAST_WORD]);
    await eventually(() => peers.stdout || peers.stderr);
    await podman('stop', '--time=60', 'first');
    await peers.exited;
    t.has(peers, { stdout: 'open\ndrainNotice true\n', stderr: '' });
    t.equal(await podman('inspect', '--format={{.State.ExitCode}}', 'first'), '0');
    await podman('rm', 'first');

    t.equal((await start('second', '--bind', '127.0.0.1:25602')).nodeId, nodeId);
    await t.rejects(podman('healthcheck', 'run', 'second'), /unhealthy/, 'nothing is on its port');
    await podman('rm', '--force', 'second');
  });

  await t.test('runs from compose.yml', async (t) => {
    const asked = Number(/nofile: (\d+)/.exec(readFileSync(COMPOSE_FILE, 'utf8'))[1]);
    const nofile = Math.min(asked, openFilesIn(readFileSync('/proc/self/limits', 'utf8')));
    if (nofile < asked) t.comment(`nofile is ${nofile}, this machine's limit, and not ${asked}`);
    const compose = await startCompose(host, nofile);
    const inside = (...command) => compose(['exec', '-T', 'relay', ...command]);
    const up = async (env) => {
      await compose(['up', '--detach', '--no-build'], env);
      return (await started(host, 'test_relay_1')).nodeId;
    };
    const metrics = () => host.run([process.execPath, '--input-type=module', '-e', GET_METRICS]);

    await t.rejects(compose(['config'], { RELAY_ROUTE: '' }), /at which peers reach this relay/);
    const nodeId = await up({ RELAY_ROUTE: 'localhost:25601' });
    t.match(await probe(), 'peers are told to call "localhost:25601"');
    t.match(await metrics(), /budget_limit_bytes 0$/m, 'a route is all that it needs');
    t.match(await inside('nodera-rendezvous', 'admin', 'status'), /^Serving/);
    t.match(await inside('cat', '/proc/1/status'), /^CapBnd:\t0+$.*^NoNewPrivs:\t1$/ms);
    t.match(await inside('cat', '/proc/1/mounts'), /^\S+ \/ \S+ ro,/m);
    t.equal(openFilesIn(await inside('cat', '/proc/1/limits')), nofile);
    await compose(['down']);

    t.equal(await up({ RELAY_BUDGET: '400GB' }), nodeId);
    t.match(await metrics(), /budget_limit_bytes 400000000000$/m);
    t.match(await metrics(), /budget_used_bytes [1-9]/, "the month's count is kept");
    await compose(['down']);
  });
});
