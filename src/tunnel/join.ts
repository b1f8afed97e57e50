import { once } from 'node:events';
import { createServer, type Socket } from 'node:net';
import { Peer, keyIdOf } from '../client/index.js';
import type { Endpoint } from '../net/endpoint.js';
import { listen } from '../net/transport/listen.js';
import { SOCKET_OPTIONS, reset } from '../net/transport/tcp.js';
import { backoffMs } from '../util/backoff.js';
import { pause, type Clock, type Timer } from '../util/clock.js';
import { ignore } from '../util/errors.js';
import { type Link, type Observer, type Tunnel } from './events.js';
import { worldOf, type Invite } from './invite.js';
import { MAX_CONNECTIONS, Multiplexer } from './multiplexer.js';

const ANSWER_MS = 15_000;
const RETRY = { firstMs: 250, longestMs: 4000 };
/** A connection that comes while the host is away waits this long for it. */
const WAIT_MS = 30_000;

export interface JoinOptions {
  readonly clock: Clock;
  readonly invite: Invite;
  /** Without a port, the shared one's number is used. */
  readonly listen: { readonly host: string; readonly port?: number | undefined };
  readonly direct: boolean;
}

/** Listens locally once the host has answered, and from then on calls it again whenever it has gone. */
export async function join(
  options: JoinOptions,
  observer: Observer,
): Promise<Tunnel & { address: Endpoint }> {
  const { clock, invite, direct } = options;
  const peer = new Peer(worldOf(invite));
  const host = { id: keyIdOf(invite.publicKey), publicKey: invite.publicKey };
  const stopping = new AbortController();
  const waiting = new Map<Socket, Timer>();

  async function call(): Promise<Link & { port: number }> {
    const token = invite.secret;
    const stream = direct
      ? (await peer.connect(host, { token })).stream
      : await peer.dial(host, { token });
    const multiplexer = new Multiplexer(stream);
    const timeout = clock.after(ANSWER_MS, () =>
      stream.destroy(new Error('the host does not say what it shares')),
    );
    const port = await new Promise<number>((resolve, reject) => {
      multiplexer.once('port', resolve);
      stream.once('close', () => reject(stream.errored ?? new Error('the host has left')));
    }).finally(() => timeout.cancel());
    return { stream, multiplexer, port };
  }

  function accept(socket: Socket): void {
    socket.on('error', ignore);
    const giveUp = (): void => {
      waiting.delete(socket);
      reset(socket);
    };
    // Without a path the connection waits. If the host has restarted, this stream will fail, and the next serves it.
    if (link.stream.route !== undefined) link.multiplexer.open(socket);
    else if (waiting.size < MAX_CONNECTIONS) waiting.set(socket, clock.after(WAIT_MS, giveUp));
    else giveUp();
  }

  function openWaiting(): void {
    if (link.stream.route === undefined) return;
    for (const [socket, timeout] of waiting) {
      timeout.cancel();
      link.multiplexer.open(socket);
    }
    waiting.clear();
  }

  async function stayLinked(): Promise<void> {
    const { signal } = stopping;
    for (let failures = 1; !signal.aborted; failures++) {
      if (!link.stream.destroyed) {
        observer.linked(link);
        openWaiting();
        await once(link.stream.on('path', openWaiting), 'close').catch(ignore);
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
  const server = createServer({ ...SOCKET_OPTIONS, pauseOnConnect: true }, accept);
  const close = async (): Promise<void> => {
    stopping.abort();
    server.close();
    link.stream.destroy();
    await peer.close();
  };
  try {
    const address = await listen(
      server,
      { host: options.listen.host, port: options.listen.port ?? link.port },
      '--listen',
    );
    server.on('error', ignore);
    void stayLinked();
    return { address, close };
  } catch (error) {
    await close();
    throw error;
  }
}
