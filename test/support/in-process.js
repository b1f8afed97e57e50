import { join } from 'node:path';
import { PassThrough } from 'node:stream';
import { startDaemon } from '#dist/daemon/daemon.js';
import { loadSettings } from '#dist/daemon/settings.js';
import { createLog } from '#dist/util/log.js';
import { scratch } from './binary.js';
import { FakeClock } from './fake-clock.js';
import { MemoryTransport } from './memory-transport.js';
import { newId, newNamespace } from './records.js';
import { WEBSOCKETS, trustedTls } from './websocket.js';
import { Dialler } from './wire.js';

export const settingsWith = (changes) => ({ ...loadSettings({ env: {} }).settings, ...changes });

export function memoryLog(level = 'info') {
  const lines = [];
  const output = new PassThrough().on('data', (line) => lines.push(JSON.parse(line)));
  return { log: createLog(level, output), lines };
}

/** Runs the whole daemon in this process, on a clock that the test moves. `TRANSPORT` may be `memory`, `ws` or `wss`; the default is TCP. */
export async function startOnFakeClock(t, changes = {}, clock = new FakeClock()) {
  const identity_file = join(scratch(t), 'identity.bin');
  const { TRANSPORT: name = 'tcp' } = process.env;
  const tls = name === 'wss' ? trustedTls() : {};
  const settings = settingsWith({ bind_addr: '127.0.0.1:0', identity_file, ...tls, ...changes });
  const { log, lines } = memoryLog();
  const memory = name === 'memory' ? new MemoryTransport() : undefined;
  const daemon = await startDaemon(settings, clock, log, () => settings, memory);
  async function stop() {
    const ticking = setInterval(() => clock.advance(500), 1);
    daemon.relay.circuits.endAll('drain-timeout');
    daemon.drain('shutdown');
    await daemon.stopped;
    clearInterval(ticking);
  }
  t.teardown(stop);
  return {
    ...daemon,
    reload: (more) => daemon.reload({ ...settings, ...more }),
    stop,
    net: new Dialler(
      t,
      daemon.server.listeners.addresses[0].port,
      undefined,
      memory ?? WEBSOCKETS[name],
    ),
    lines,
    settings,
    ns: newNamespace(),
    id: newId(),
  };
}
