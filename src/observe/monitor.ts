import { monitorEventLoopDelay } from 'node:perf_hooks';
import { every, type Clock } from '../base/clock.js';
import { requireEndpoint } from '../base/endpoint.js';
import { closeHttpServer, createHttpServer } from '../base/http.js';
import { listen } from '../base/listen.js';
import { total, type Activity } from './activity.js';
import { History } from './history.js';
import { createMetrics } from './metrics.js';
import { statusPage } from './status-page.js';
import type { Extension, Vitals } from './vitals.js';

const MAX_CONNECTIONS = 32;
const TIMEOUT_MS = 10_000;
const LAG_SAMPLE_MS = 20;
const HEADERS = {
  'Cache-Control': 'no-store',
  'X-Content-Type-Options': 'nosniff',
  'Content-Security-Policy': "default-src 'none'; style-src 'unsafe-inline'; img-src data:",
};

type Answer = readonly [status: number, body: string, type?: string];

/** Serves the metrics, the health checks and the status page. */
export async function startMonitor(
  bindAddr: string,
  clock: Clock,
  activity: Activity,
  vitals: () => Vitals,
  extensions: readonly Extension[],
): Promise<{ stop(): void }> {
  const lag = monitorEventLoopDelay({ resolution: LAG_SAMPLE_MS });
  const lateSeconds = (ns: number): number => Math.max(0, ns / 1e9 - LAG_SAMPLE_MS / 1000);
  let lastMinute = { p99: 0, max: 0 };
  const metrics = createMetrics(activity, vitals, () => ({
    p99: lateSeconds(Math.max(lastMinute.p99, lag.percentile(99))),
    max: lateSeconds(Math.max(lastMinute.max, lag.max)),
  }));
  for (const extension of extensions) extension.addMetrics(metrics);
  const { registry } = metrics;
  const history = new History(() => ({
    bytes: total(vitals().traffic),
    circuits: activity.servedByType.connect,
    refusals: total(activity.refusals),
  }));

  async function answer(method = '', url = ''): Promise<Answer> {
    if (method !== 'GET' && method !== 'HEAD') return [405, 'only GET and HEAD\n'];
    switch (url.replace(/\?.*/, '')) {
      case '/':
        return [200, statusPage(vitals(), history.minutes), 'text/html; charset=utf-8'];
      case '/metrics':
        return [200, await registry.metrics(), registry.contentType];
      case '/healthz':
        return [200, 'ok\n'];
      case '/readyz':
        return vitals().state === 'draining' ? [503, 'draining\n'] : [200, 'ready\n'];
      default:
        return [404, 'not found\n'];
    }
  }

  const server = createHttpServer(MAX_CONNECTIONS, TIMEOUT_MS, ({ method, url }, response) => {
    answer(method, url).then(
      ([status, body, type = 'text/plain']) => {
        response.writeHead(status, { ...HEADERS, 'Content-Type': type }).end(body);
      },
      (error: unknown) => {
        activity.failed('monitor', error);
        response.destroy();
      },
    );
  });
  await listen(server, requireEndpoint(bindAddr), 'metrics_bind_addr');
  lag.enable();
  const minutes = every(clock, 60_000, () => {
    history.closeMinute();
    lastMinute = { p99: lag.percentile(99), max: lag.max };
    lag.reset();
  });
  return {
    stop() {
      minutes.cancel();
      lag.disable();
      closeHttpServer(server);
    },
  };
}
