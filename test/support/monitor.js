import { startBinary } from './binary.js';
import { freePort } from './wire.js';

/** The real binary with its metrics listener on. `metrics()` maps each series to its value. */
export async function startMonitored(t, settings = {}, options = {}) {
  const metrics_bind_addr = settings.metrics_bind_addr ?? `127.0.0.1:${await freePort()}`;
  const daemon = await startBinary(t, { metrics_bind_addr, ...settings }, options);
  const url = `http://${metrics_bind_addr}`;
  const get = (path) => fetch(url + path, { headers: { connection: 'close' } });
  async function metrics() {
    const lines = (await (await get('/metrics')).text()).matchAll(
      /^nodera_rendezvous_(.+) (\S+)$/gm,
    );
    return Object.fromEntries([...lines].map(([, series, value]) => [series, Number(value)]));
  }
  return Object.assign(daemon, { url, get, metrics, metrics_bind_addr });
}
