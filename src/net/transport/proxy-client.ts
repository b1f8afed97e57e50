// Asks an HTTP or SOCKS5 proxy for a connection. The proxy resolves the name.
import { once } from 'node:events';
import { STATUS_CODES, request, type IncomingMessage } from 'node:http';
import type { Duplex } from 'node:stream';
import { setImmediate } from 'node:timers/promises';
import { ignore, messageOf } from '../../util/errors.js';
import { formatEndpoint, type Endpoint } from '../endpoint.js';
import type { Conn } from './conn.js';
import { failure } from './failures.js';
import type { Proxy } from './proxy-url.js';
import { layeredOn } from './tcp.js';
import { connectTls } from './tls.js';

export async function throughProxy(tcp: Conn, proxy: Proxy, { host, port }: Endpoint) {
  const remote = { host, port };
  try {
    const conn = proxy.scheme === 'https' ? await connectTls(tcp, proxy) : tcp;
    const ask = proxy.scheme.startsWith('socks') ? askSocks : askHttp;
    await ask(conn.stream, proxy, remote);
    return layeredOn(conn, { remote, certificateEndsMs: undefined });
  } catch (error) {
    if (/authentication/i.test(messageOf(error)))
      throw failure('EPROXY', 'the proxy wants a valid user and password', error);
    throw failure('EPROXY', 'the proxy failed', error);
  }
}

/** Node's own HTTP client is used, because it limits the size of the answer's header. */
async function askHttp(socket: Duplex, { user, password }: Proxy, target: Endpoint): Promise<void> {
  if (!socket.readable) throw new Error('it hung up');
  const path = formatEndpoint(target);
  const credentials = Buffer.from(`${user}:${password}`).toString('base64');
  const asked = request({
    method: 'CONNECT',
    path,
    headers: {
      host: path,
      connection: 'keep-alive',
      ...(user + password !== '' && { 'proxy-authorization': `Basic ${credentials}` }),
    },
    createConnection: () => socket,
  });
  asked.on('error', ignore).end();
  const [{ statusCode = 0 }] = (await once(asked, 'connect')) as [IncomingMessage];
  if (statusCode < 200 || statusCode > 299)
    throw new Error(`it answered ${statusCode} ${STATUS_CODES[statusCode] ?? ''}`.trim());
}

async function askSocks(socket: Duplex, proxy: Proxy, destination: Endpoint): Promise<void> {
  const { SocksClient } = await import('socks');
  if (!socket.readable) throw new Error('it hung up');
  const onEnd = (): void => void socket.destroy();
  await SocksClient.createConnection({
    command: 'connect',
    existing_socket: socket.once('end', onEnd),
    proxy: {
      type: 5,
      host: proxy.host,
      port: proxy.port,
      userId: proxy.user,
      password: proxy.password,
    },
    destination,
  });
  // The library resumes the socket a moment later, which would lose input that nobody listens for yet.
  await setImmediate();
  Object.assign(socket.off('end', onEnd), { readableFlowing: null });
}
