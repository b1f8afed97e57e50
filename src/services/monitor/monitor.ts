import { monitorEventLoopDelay } from 'node:perf_hooks';
import { gzipSync } from 'node:zlib';
import { every } from '../../util/clock.js';
import { requireEndpoint } from '../../net/endpoint.js';
import { closeHttpServer, createHttpServer, skipProxyHeaders } from '../../net/http.js';
import { listen } from '../../net/transport/listen.js';
import type { Host, Service } from '../service.js';
import { by, gauge, type StatusSnapshot } from '../status.js';
import { charts } from './charts.js';
import { SPAN_NAMES } from './history.js';
import { createScraper } from './metrics.js';
import { Recorder, loadHistory } from './recorder.js';
import { pageTitle, statusPage } from './status-page.js';
import { SCRIPT_HASH } from './status-script.js';

const MAX_CONNECTIONS = 32;
const TIMEOUT_MS = 10_000;
const LAG_SAMPLE_MS = 20;
const METRICS_TYPE = 'text/plain; version=0.0.4; charset=utf-8';
const PAGE_TYPE = 'text/html; charset=utf-8';
const HEADERS = {
  'Cache-Control': 'no-store',
  'X-Content-Type-Options': 'nosniff',
  'Content-Security-Policy': `default-src 'none'; style-src 'unsafe-inline'; img-src data:; connect-src 'self'; script-src ${SCRIPT_HASH}`,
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
  const historyPath = host.statePath('history.json');
  const history = await loadHistory(host, historyPath);

  function page(query: string): string {
    const wanted = new URLSearchParams(query).get('span');
    const span = SPAN_NAMES.find((name) => name === wanted) ?? 'hour';
    const status = host.status();
    recorder.record();
    return statusPage(
      status,
      activity.refusals,
      charts(history, span, clock.wallMs(), status.budget),
    );
  }

  async function answer(method = '', url = ''): Promise<Answer> {
    if (method !== 'GET' && method !== 'HEAD') return [405, 'only GET and HEAD\n'];
    const [path, query = ''] = url.split('?');
    switch (path ?? '') {
      case '/':
        if (query === 'title') return [200, pageTitle(host.status())];
        return [200, page(query), PAGE_TYPE];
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

  const server = createHttpServer(TIMEOUT_MS, ({ method, url, headers }, response) => {
    answer(method, url).then(
      ([status, body, type = 'text/plain']) => {
        // Compress the page: a browser refetches it every 2 s, and the operator pays for that traffic.
        const isPacked = type === PAGE_TYPE && headers['accept-encoding']?.includes('gzip');
        if (isPacked) response.setHeader('Content-Encoding', 'gzip');
        response.writeHead(status, { ...HEADERS, 'Content-Type': type });
        response.end(isPacked ? gzipSync(body) : body);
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
  const recorder = new Recorder(host, history, historyPath);
  lag.enable();
  const minutes = every(clock, 60_000, () => {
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
      return recorder.stop();
    },
  };
}
