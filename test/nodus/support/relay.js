// Starts nodus-relay, as the real executable or on a fake clock, and sends it HTTP requests.
import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import { join } from 'node:path';
import { Writable } from 'node:stream';
import { startRelay } from '#dist/nodus/relay.js';
import { loadSettings } from '#dist/nodus/settings.js';
import { createLog } from '#dist/util/log.js';
import { execute, inProject, launch, scratch } from '../../support/binary.js';
import { FakeClock } from '../../support/fake-clock.js';
import { until } from '../../support/wait.js';

export const NODUS = inProject('bin/nodus-relay');
export const MIB = 2 ** 20;

const asVariables = (settings) =>
  Object.fromEntries(
    Object.entries(settings).map(([key, value]) => [
      `NODUS_RELAY_${key.toUpperCase()}`,
      `${value}`,
    ]),
  );

/** Reads a response to its end. `isWhole` is false if the connection broke first. */
export async function readAll(response) {
  const chunks = [];
  response.on('data', (chunk) => chunks.push(chunk)).on('error', () => {});
  if (!response.closed) await new Promise((resolve) => response.on('close', resolve));
  const { statusCode: status, headers, complete: isWhole } = response;
  const bytes = Buffer.concat(chunks);
  const isJson = isWhole && headers['content-type'] === 'application/json';
  return { status, headers, isWhole, bytes, body: isJson ? JSON.parse(bytes) : undefined };
}

/** Where a relay answers. `tls` has the options for one that stands behind a proxy. */
export class Site {
  constructor(t, port, tls) {
    Object.assign(this, { port, tls, wallMs: Date.now, connections: new Set() });
    t.teardown(() => this.connections.forEach((hangUp) => hangUp()));
  }

  get url() {
    return `${this.tls ? 'https' : 'http'}://127.0.0.1:${this.port}`;
  }

  /** Returns a request that is still to be written. Its `answered` resolves to the response. */
  open(route, { headers, from } = {}) {
    const [method, path] = route.split(' ');
    const options = { method, headers, localAddress: from, agent: false, ...this.tls };
    const request = (this.tls ? https : http).request(this.url + path, options);
    const hangUp = () => request.destroy();
    this.connections.add(hangUp);
    request.on('close', () => this.connections.delete(hangUp)).on('error', () => {});
    request.answered = once(request, 'response').then(([response]) =>
      response.on('error', () => {}),
    );
    request.answered.catch(() => {});
    return request;
  }

  /** `body` is sent as it is if it is a Buffer, and otherwise as JSON. */
  async call(route, body, { headers, from } = {}) {
    const bytes = Buffer.isBuffer(body) ? body : Buffer.from(JSON.stringify(body) ?? '');
    const request = this.open(route, {
      from,
      headers: { 'content-length': bytes.length, ...headers },
    });
    return readAll(await request.end(bytes).answered);
  }

  bufferFiles() {
    return readdirSync(join(this.dataDir, 'buffer'));
  }

  logged(text) {
    return until(() => this.log().includes(text));
  }
}

/** Runs the real executable. `boot` starts it again on the same data. */
export async function startNodus(t, settings = {}, { command = [NODUS], env, dataDir } = {}) {
  dataDir ??= join(scratch(t), 'data');
  const site = new Site(t, 0);
  const variables = {
    ...asVariables({ bind_addr: '127.0.0.1:0', data_dir: dataDir, ...settings }),
    ...env,
  };
  return Object.assign(site, {
    dataDir,
    log: () => site.program.stderr,
    run: (...args) => execute(NODUS, args, { env: variables }),
    async boot() {
      const program = (site.program = launch(t, command, { env: variables }));
      const [, port] = await until(() => {
        if (program.child.exitCode !== null) throw new Error(`it did not start: ${program.stderr}`);
        return /^nodus-relay: listening on \S+:(\d+)\n/.exec(program.stdout);
      }, 30_000);
      return Object.assign(site, { port: Number(port), pid: program.child.pid });
    },
    async crash() {
      await site.program.stop('SIGKILL');
      await site.boot();
    },
    async metrics() {
      const [, port] = /"port":(\d+),"msg":"metrics/.exec(site.log());
      const text = await (await fetch(`http://127.0.0.1:${port}/metrics`)).text();
      const samples = [...text.matchAll(/^nodus_relay_(\S+) (\S+)$/gm)];
      return Object.fromEntries(samples.map(([, name, value]) => [name, Number(value)]));
    },
  }).boot();
}

/** Runs the relay in this process, on real sockets and a clock that moves only when it is told to. */
export async function startOnFakeClock(t, given = {}, clock = new FakeClock()) {
  const dataDir = given.data_dir ?? join(scratch(t), 'data');
  const { settings } = loadSettings({ env: asVariables(given), bind: '127.0.0.1:0', dataDir });
  let log = '';
  const output = new Writable({ write: (line, _encoding, done) => done(null, (log += line)) });
  const relay = await startRelay(settings, clock, createLog('info', output));
  t.teardown(() => relay.stop(0));
  const site = new Site(t, relay.address.port);
  return Object.assign(site, {
    clock,
    dataDir,
    context: relay.context,
    wallMs: clock.wallMs,
    log: () => log,
  });
}
