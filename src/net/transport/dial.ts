// Makes every outgoing TCP connection. Node's own way of trying a name's addresses abandons each after
// 250 ms, so it never reaches a distant server. Here the attempts overlap, as in RFC 8305.
import { connect, isIP, type Socket, type TcpNetConnectOpts } from 'node:net';
import { addAbortSignal } from 'node:stream';
import { ignore, messageOf } from '../../util/errors.js';
import type { Endpoint } from '../endpoint.js';
import { addressesOf } from '../lookup.js';
import type { DialOptions } from './conn.js';

const ATTEMPT_DELAY_MS = 250;

type SocketOptions = Pick<TcpNetConnectOpts, 'allowHalfOpen' | 'noDelay'>;

/** The socket has an `error` listener that does nothing. A timeout has the code ETIMEDOUT. */
export function dial(
  { host, port }: Endpoint,
  { timeoutMs, allows = () => true, sharesPort, signal, ...options }: DialOptions & SocketOptions,
): Promise<Socket> {
  return new Promise((resolve, reject) => {
    const attempts: Socket[] = [];
    const errors: Error[] = [];
    let nextAttempt: NodeJS.Timeout | undefined;
    let isOver = false;

    const timeout = setTimeout(() => {
      const missing = attempts.length > 0 ? 'connection' : `address for ${host}`;
      const error = new Error(`no ${missing} within ${Math.round(timeoutMs)} ms`);
      finish(Object.assign(error, { code: 'ETIMEDOUT' }));
    }, timeoutMs);

    function finish(outcome: Socket | Error): void {
      isOver = true;
      clearTimeout(timeout);
      clearTimeout(nextAttempt);
      for (const socket of attempts) if (socket !== outcome) socket.destroy();
      if (outcome instanceof Error) reject(outcome);
      else resolve(outcome);
    }

    function attempt(addresses: readonly string[]): void {
      const address = addresses[attempts.length];
      if (isOver || address === undefined) return;
      // Binding by hand sets SO_REUSEADDR, which lets a second socket dial from the same port.
      const wildcard = isIP(address) === 6 ? '::' : '0.0.0.0';
      const localAddress = options.localAddress ?? (sharesPort ? wildcard : undefined);
      const socket = connect({ ...options, localAddress, host: address, port }).on('error', ignore);
      const failed = (error: Error): void => {
        if (errors.push(error) === addresses.length) finish(combined(errors));
        else attempt(addresses);
      };
      attempts.push(socket);
      // The `signal` option of `connect` would leave a listener behind for each socket.
      if (signal) addAbortSignal(signal, socket);
      socket.once('error', failed).once('connect', () => finish(socket.off('error', failed)));
      clearTimeout(nextAttempt);
      nextAttempt = setTimeout(attempt, ATTEMPT_DELAY_MS, addresses);
    }

    addressesOf(host)
      .then((addresses) => {
        if (!addresses.some(allows))
          throw new Error(`${host} is at an address that another party may not name`);
        attempt(inDialOrder(addresses.filter(allows), options.localAddress));
      })
      .catch(finish);
  });
}

/** For a library that makes its own socket: resolves to one of the host's addresses that answers. */
export async function reachableAddress(endpoint: Endpoint, timeoutMs: number): Promise<string> {
  const [first = '', ...others] = await addressesOf(endpoint.host);
  if (others.length === 0) return first;
  const socket = await dial(endpoint, { timeoutMs });
  const { remoteAddress = first } = socket;
  socket.destroy();
  return remoteAddress;
}

/** Alternates IPv4 and IPv6 addresses. With a local address, only its family is kept. */
function inDialOrder(addresses: readonly string[], localAddress = ''): string[] {
  const family = isIP(localAddress || (addresses[0] ?? ''));
  const own = addresses.filter((address) => isIP(address) === family);
  const others = localAddress ? [] : addresses.filter((address) => !own.includes(address));
  if (own.length === 0)
    throw new Error(`there is no IPv${family} address to dial from ${localAddress}`);
  return own.flatMap((address) => [address, ...others.splice(0, 1)]).concat(others);
}

/** Merges the attempts' errors. The code is ECONNREFUSED if any had it, as that shows the host is up. */
function combined(errors: readonly NodeJS.ErrnoException[]): Error {
  const telling = errors.find(({ code }) => code === 'ECONNREFUSED') ?? errors.at(-1);
  if (errors.length === 1 && telling) return telling;
  return Object.assign(new Error(errors.map(messageOf).join('; ')), { code: telling?.code });
}
