import { once } from 'node:events';
import { createServer, type Socket } from 'node:net';
import { Peer, keyIdOf, type WayOptions } from '../client/index.js';
import type { Endpoint } from '../net/endpoint.js';
import { listen } from '../net/transport/listen.js';
import { reset } from '../net/transport/tcp.js';
import { backoffMs } from '../util/backoff.js';
import { pause, type Clock, type Timer } from '../util/clock.js';
import { ignore } from '../util/errors.js';
import { freeDescriptors } from '../util/files.js';
import { type Link, type Observer, type Tunnel } from './events.js';
import { worldOf, type Invite } from './invite.js';
import { HOLD_MS, Links } from './links.js';
import { LOCAL_SOCKET_OPTIONS } from './local-socket.js';
import { MAX_CONNECTIONS, Multiplexer } from './multiplexer.js';

const ANSWER_MS = 15_000;
const RETRY = { firstMs: 250, longestMs: 4000 };
/** A connection that comes while the host is away waits this long for it. */
const WAIT_MS = 90_000;

export interface JoinOptions {
  readonly clock: Clock;
  readonly invite: Invite;
  /** Without a port, the shared one's number is used. */
  readonly listen: { readonly host: string; readonly port?: number | undefined };
  readonly direct: boolean;
  readonly ways?: WayOptions;
}

/** Listens locally once the host has answered, and from then on calls it again whenever it has gone. */
export async function join(
  options: JoinOptions,
  observer: Observer,
): Promise<Tunnel & { address: Endpoint }> {
  const { clock, invite, direct } = options;
  const peer = new Peer({ ...worldOf(invite), ...options.ways, resumeTimeoutMs: HOLD_MS });
  const links = new Links(clock);
  const host = { id: keyIdOf(invite.publicKey), publicKey: invite.publicKey };
  const stopping = new AbortController();
  const waiting = new Map<Socket, Timer>();

  async function call(): Promise<Link & { port: number }> {
    const token = invite.secret;
    const stream = direct
      ? (await peer.connect(host, { token })).stream
      : await peer.dial(host, { token });
    const multiplexer = new Multiplexer(clock, stream);
    links.add({ stream, multiplexer });
    const timeout = clock.after(ANSWER_MS, () =>
      stream.destroy(new Error('the host does not say what it shares')),
    );
    const port = await new Promise<number>((resolve, reject) => {
      multiplexer.once('port', resolve);
      stream.once('close', () => reject(stream.errored ?? new Error('the host has left')));
    }).finally(() => timeout.cancel());
    return { stream, multiplexer, port };
  }

  function giveUp(socket: Socket): void {
    waiting.get(socket)?.cancel();
    waiting.delete(socket);
    reset(socket);
  }

  function accept(socket: Socket): void {
    const timeout = clock.after(WAIT_MS, () => giveUp(socket));
    const [oldest = socket] = waiting.set(socket.on('error', ignore), timeout).keys();
    // A waiting socket is not read, so its client may have left unnoticed. The oldest most likely has.
    if (waiting.size > MAX_CONNECTIONS) giveUp(oldest);
    else if (waiting.size === 1) void openWaiting();
  }

  /** Nothing is sent until the host has answered a ping. If it has restarted, this stream fails, and the next serves them. */
  async function openWaiting(): Promise<void> {
    const { stream, multiplexer } = link;
    if (!(await stream.ping())) return;
    for (const [socket, timeout] of waiting) {
      timeout.cancel();
      multiplexer.open(socket);
    }
    waiting.clear();
  }

  async function stayLinked(): Promise<void> {
    const { signal } = stopping;
    for (let failures = 1; !signal.aborted; failures++) {
      if (!link.stream.destroyed) {
        observer.linked(link);
        void openWaiting();
        await once(link.stream, 'close').catch(ignore);
        if (stopping.signal.aborted) return;
        observer.notice(
          'waiting for the host; if it restarts without --key, you need its new invite',
        );
        failures = 1;
      }
      await pause(clock, backoffMs(RETRY, failures), signal);
      link = await call().catch(() => link);
    }
  }

  let link = await call();
  const server = createServer({ ...LOCAL_SOCKET_OPTIONS, pauseOnConnect: true }, accept);
  const close = async (): Promise<void> => {
    stopping.abort();
    server.close();
    for (const socket of waiting.keys()) giveUp(socket);
    link.stream.destroy();
    await peer.close();
  };
  try {
    const address = await listen(
      server,
      { host: options.listen.host, port: options.listen.port ?? link.port },
      '--listen',
    );
    // Connections past this number are closed, which leaves descriptors for the stream's next path.
    server.maxConnections = await freeDescriptors();
    server.on('error', ignore);
    void stayLinked();
    return { address, close };
  } catch (error) {
    await close();
    throw error;
  }
}
