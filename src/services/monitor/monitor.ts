import { monitorEventLoopDelay } from 'node:perf_hooks';
import { every } from '../../util/clock.js';
import { requireEndpoint } from '../../net/endpoint.js';
import { closeHttpServer, createHttpServer, skipProxyHeaders } from '../../net/http.js';
import { listen } from '../../net/listen.js';
import { total } from '../../util/counts.js';
import type { Host, Service } from '../service.js';
import { by, gauge, type StatusSnapshot } from '../status.js';
import { History } from './history.js';
import { createScraper } from './metrics.js';
import { statusPage } from './status-page.js';

const MAX_CONNECTIONS = 32;
const TIMEOUT_MS = 10_000;
const LAG_SAMPLE_MS = 20;
const METRICS_TYPE = 'text/plain; version=0.0.4; charset=utf-8';
const HEADERS = {
  'Cache-Control': 'no-store',
  'X-Content-Type-Options': 'nosniff',
  'Content-Security-Policy': "default-src 'none'; style-src 'unsafe-inline'; img-src data:",
};

type Answer = readonly [status: number, body: string, type?: string];

function readiness({ state, isReady }: StatusSnapshot): Answer {
  if (isReady) return [200, 'ready\n'];
  return [503, `${state === 'serving' ? 'starting' : state}\n`];
}

export async function startMonitor(host: Host, bindAddress: string): Promise<Service> {
  const { clock, activity } = host;
  const scrape = createScraper(host);
  const lag = monitorEventLoopDelay({ resolution: LAG_SAMPLE_MS });
  const lateSeconds = (ns: number): number => Math.max(0, ns / 1e9 - LAG_SAMPLE_MS / 1000);
  let lastMinute = { p99: 0, max: 0 };
  const lagSeconds = () => ({
    p99: lateSeconds(Math.max(lastMinute.p99, lag.percentile(99))),
    max: lateSeconds(Math.max(lastMinute.max, lag.max)),
  });
  const history = new History(() => ({
    bytes: total(host.relay.circuits.traffic),
    circuits: activity.servedByType.connect,
    refusals: total(activity.refusals),
  }));

  async function answer(method = '', url = ''): Promise<Answer> {
    if (method !== 'GET' && method !== 'HEAD') return [405, 'only GET and HEAD\n'];
    switch (url.replace(/\?.*/, '')) {
      case '/':
        return [200, statusPage(host.status(), history.minutes), 'text/html; charset=utf-8'];
      case '/metrics':
        return [200, await scrape().metrics(), METRICS_TYPE];
      case '/healthz':
        return [200, 'ok\n'];
      case '/readyz':
        return readiness(host.status());
      default:
        return [404, 'not found\n'];
    }
  }

  const server = createHttpServer(TIMEOUT_MS, ({ method, url }, response) => {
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
  skipProxyHeaders(server, TIMEOUT_MS);
  server.maxConnections = MAX_CONNECTIONS;
  await listen(server, requireEndpoint(bindAddress), 'metrics_bind_addr');
  lag.enable();
  const minutes = every(clock, 60_000, () => {
    history.closeMinute();
    lastMinute = { p99: lag.percentile(99), max: lag.max };
    lag.reset();
  });
  return {
    metrics: [
      gauge('event_loop_lag_seconds', 'Timer lateness over the last one to two minutes', () =>
        by('stat', lagSeconds()),
      ),
    ],
    stop() {
      minutes.cancel();
      lag.disable();
      closeHttpServer(server);
    },
  };
}
