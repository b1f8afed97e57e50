// The real network: it dials any route. The code for TLS, WebSocket and proxies is loaded on first use.
import { addAbortSignal } from 'node:stream';
import type { Conn, DialOptions, Transport } from './conn.js';
import { failure } from './failures.js';
import { parseProxy, type Proxy } from './proxy-url.js';
import { requireRoute, type Route } from './route.js';
import { dialTcp, listenTcp } from './tcp.js';

export const sockets: Transport = {
  listen: listenTcp,

  async dial(text, options) {
    const route = requireRoute(text);
    if (options.proxy === undefined && route.transport === 'tcp') return dialTcp(route, options);
    const proxy = options.proxy === undefined ? undefined : parseProxy(options.proxy);
    const endMs = performance.now() + options.timeoutMs;
    const tcp = await dialTcp(proxy ?? route, options).catch((error: unknown) => {
      throw proxy ? failure('EPROXY', 'the proxy cannot be reached', error) : error;
    });
    const progress = { waitsFor: 'the handshake' };
    const layers = addLayers(tcp, route, proxy, options, progress);
    const conn = await withinLimit(tcp, endMs - performance.now(), layers, progress);
    if (options.signal) addAbortSignal(options.signal, conn.stream);
    return conn;
  },
};

/** It names what a timeout would blame. */
interface Progress {
  waitsFor: string;
}

async function addLayers(
  tcp: Conn,
  route: Route,
  proxy: Proxy | undefined,
  options: DialOptions,
  progress: Progress,
) {
  let conn = tcp;
  if (proxy) {
    progress.waitsFor = 'the request to the proxy';
    conn = await (await import('./proxy-client.js')).throughProxy(conn, proxy, route);
    progress.waitsFor = 'the handshake through the proxy';
  }
  if (route.transport === 'wss') conn = await (await import('./tls.js')).connectTls(conn, route);
  if (route.transport === 'tcp') return conn;
  return (await import('./websocket-client.js')).connectWebSocket(conn, route, options);
}

/** Closes the socket if its handshakes fail, or take too long. */
async function withinLimit(
  tcp: Conn,
  limitMs: number,
  handshakes: Promise<Conn>,
  progress: Progress,
): Promise<Conn> {
  let timer: NodeJS.Timeout | undefined;
  const timeout = new Promise<never>((_, reject) => {
    const text = (): string => `connected, but ${progress.waitsFor} got no answer in time`;
    timer = setTimeout(() => reject(failure('ETIMEDOUT', text())), limitMs);
  });
  try {
    return await Promise.race([handshakes, timeout]);
  } catch (error) {
    tcp.stream.destroy();
    throw error;
  } finally {
    clearTimeout(timer);
  }
}
