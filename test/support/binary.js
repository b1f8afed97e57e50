// Runs the real executable. `t` is anything with a `teardown` method.
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { stringify } from 'smol-toml';
import { sleep, until } from './wait.js';
import { Dialler } from './wire.js';

export const inProject = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));
export const BINARY = inProject('bin/nodera-rendezvous');

/** Without the settings of whoever runs the tests. */
const CLEAN_ENV = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^(NODERA_|NODUS_|_?TAP|PORT$)/.test(name)),
);
/** tap adds its loaders to every child as it is spawned; `env` takes them out again. */
const UNHOOKED = ['-u', 'NODE_OPTIONS'];
const IS_COVERED = Boolean(process.env.NODE_V8_COVERAGE);

export function scratch(t) {
  const dir = mkdtempSync(join(tmpdir(), 'nodera-test-'));
  t.teardown(() => rmSync(dir, { recursive: true, force: true, maxRetries: 5 }));
  return dir;
}

export function writeConfig(dir, settings) {
  const path = join(dir, 'config.toml');
  writeFileSync(path, stringify({ bind_addr: '127.0.0.1:0', ...settings }));
  return path;
}

/** Runs a program to its end. */
export function execute(command, args, { env, ...options } = {}) {
  const all = {
    timeout: 120_000,
    killSignal: 'SIGKILL',
    env: { ...CLEAN_ENV, ...env },
    ...options,
  };
  return new Promise((resolve) => {
    execFile('env', [...UNHOOKED, command, ...args], all, (error, stdout, stderr) =>
      resolve({ code: error ? (error.code ?? error.signal) : 0, stdout, stderr }),
    );
  });
}

export const runBinary = (t, args, env) => execute(BINARY, args, { cwd: scratch(t), env });

/** Starts a program that lives until the test ends, and gathers what it prints. */
export function launch(t, command, { env, ...options } = {}) {
  const savesCoverage = IS_COVERED && command[0].startsWith(inProject('bin/'));
  const preload = savesCoverage
    ? [process.execPath, '--import', inProject('test/support/quit.js')]
    : [];
  const child = spawn('env', [...UNHOOKED, ...preload, ...command], {
    env: { ...CLEAN_ENV, ...env },
    ...options,
  });
  const program = { child, stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr']) child[name]?.on('data', (d) => (program[name] += d));
  program.exited = once(child, 'close').then(([code, signal]) => code ?? signal);
  program.stop = (signal = 'SIGTERM') => {
    child.kill(signal);
    return program.exited;
  };
  t.teardown(async () => {
    // A killed process writes no coverage, so the daemon is first told to exit by itself.
    if (savesCoverage)
      await Promise.race([program.stop('SIGQUIT'), sleep(2000, 0, { ref: false })]);
    await program.stop('SIGKILL');
  });
  return program;
}

export async function startBinary(t, settings = {}, options = {}) {
  const { dir = scratch(t), command = [BINARY], ...rest } = options;
  const config = writeConfig(dir, settings);
  const program = launch(t, [...command, '--config', config], { cwd: dir, ...rest });
  const [, port] = await until(() => {
    if (program.child.exitCode !== null) throw new Error(`it did not start: ${program.stderr}`);
    return /listening on \S+:(\d+)\n/.exec(program.stdout);
  });
  const { child, exited, stop } = program;
  const logs = () => program.stderr.split('\n').slice(0, -1).map(JSON.parse);
  return Object.assign(new Dialler(t, Number(port)), {
    dir,
    config,
    program,
    child,
    exited,
    stop,
    logs,
    /** The first log line that holds `text`. */
    logged: (text, timeoutMs) =>
      until(() => logs().find((line) => JSON.stringify(line).includes(text)), timeoutMs),
  });
}

export const descriptorsOf = (pid) => readdirSync(`/proc/${pid}/fd`).length;

/** `field` is VmRSS for now, or VmHWM for the peak. */
export const memoryKiB = (pid, field = 'VmRSS') =>
  Number(new RegExp(`${field}:\\s+(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]);

/** Replaces the config, given as settings or as text, and resolves to the reload's log line. */
export async function reload(daemon, settings) {
  const reloads = () => daemon.logs().filter(({ msg }) => msg.includes('reloaded'));
  const before = reloads().length;
  if (typeof settings === 'string') writeFileSync(daemon.config, settings);
  else writeConfig(daemon.dir, settings);
  daemon.child.kill('SIGHUP');
  return until(() => reloads()[before]);
}
