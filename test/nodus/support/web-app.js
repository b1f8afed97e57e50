// A stand-in for the web app's server: it serves pages, and forwards /api/* to the relay.
import { once } from 'node:events';
import { createServer, request as httpRequest } from 'node:http';
import { pipeline } from 'node:stream';

const pick = (headers, names) =>
  Object.fromEntries(Object.entries(headers).filter(([name]) => names.test(name)));

/** It passes Origin on, which is the harder case: the relay then sees it beside its own Host. */
function forward(request, response, relayUrl) {
  const path = request.url.replace(/^\/api/, '').replace(/^\/shard\//, '/shards/');
  const headers = pick(request.headers, /^(cookie|content-type|origin|x-nodus-(?!client).+)$/);
  const onward = httpRequest(relayUrl + path, { method: request.method, headers, agent: false });
  onward.on('error', () => response.destroy());
  onward.on('response', (answer) => {
    response.writeHead(answer.statusCode, pick(answer.headers, /^(set-cookie|content-type)$/));
    pipeline(answer, response, () => {});
  });
  request.pipe(onward);
}

/** Resolves to its port. A page's title is the URL that the server takes it to have. */
export async function startWebApp(t, relayUrl) {
  const server = createServer((request, response) => {
    if (request.url.startsWith('/api/')) return forward(request, response, relayUrl);
    const { host, 'x-forwarded-proto': scheme = 'http' } = request.headers;
    response.writeHead(200, { 'content-type': 'text/html' });
    response.end(`<!doctype html><title>${scheme}://${host}${request.url}</title>`);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => server.close().closeAllConnections());
  return server.address().port;
}
