import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import createRouter, { type HTTPMethod } from 'find-my-way';
import { canonicalIp } from '../../net/address.js';
import { ConnectionLimiter, type Payer, type Slot } from '../../net/connection-limiter.js';
import { inRanges } from '../../net/ranges.js';
import { ignore } from '../../util/errors.js';
import type { Context } from '../context.js';
import { HttpError } from '../protocol/errors.js';
import type { PeerSocket } from '../socket/peer-socket.js';
import { isDiskFull } from '../store/database.js';
import { allowsOrigin, pathOf } from './auth.js';
import { clientOf, payerOf } from './client.js';
import { Output, SILENCE_MS } from './output.js';
import type { Handler, Routes } from './route.js';
import { Upgrades, isWebSocket, withoutUpgrade } from './upgrade.js';

const OPTIONS = {
  headersTimeout: 10_000,
  // No limit on a whole request, since uploads can be slow. The idle timeout still applies.
  requestTimeout: 0,
  // Longer than a proxy's usual idle timeout, so that it never sends a request on a connection we are closing.
  keepAliveTimeout: 65_000,
  connectionsCheckingInterval: 1000,
  // Node 20 lacks this option, and emits `upgrade` for any protocol.
  shouldUpgradeCallback: isWebSocket,
};
const MAX_PIPELINED = 16;
/** An id has up to 256 characters, and each takes up to 9 when percent-encoded. */
const MAX_PARAMETER_LENGTH = 256 * 9;

class Connection implements Slot {
  held: Slot['held'];
  requests = 0;
  webSocket: PeerSocket | undefined;
  readonly displace: () => void;

  constructor(displace: () => void) {
    this.displace = displace;
  }

  /** When the table is full, idle connections are closed first, then those with a request, then authenticated sockets. */
  get rank(): number {
    return this.webSocket?.peer ? 2 : Math.min(this.requests, 1);
  }
}

/** Limits connections fairly by address, and passes each request to its route. */
export class HttpServer {
  readonly server: Server;
  /** How many requests are being answered. */
  requests = 0;
  readonly #context: Context;
  readonly #router = createRouter({ maxParamLength: MAX_PARAMETER_LENGTH });
  readonly #limiter = new ConnectionLimiter();
  readonly #connections = new WeakMap<Socket, Connection>();

  constructor(context: Context, routes: Routes, maxConnections: number) {
    this.#context = context;
    for (const [route, handler] of Object.entries(routes)) {
      const [method, path = ''] = route.split(' ');
      this.#router.on(method as HTTPMethod, path, ignore, { handler });
    }
    const upgrades = new Upgrades(context);
    this.server = createServer(OPTIONS, (request, response) => this.#onRequest(request, response));
    this.server.timeout = SILENCE_MS;
    this.server
      .on('error', ignore)
      .on('connection', (socket) => this.#onConnection(socket, maxConnections));
    this.server.on('upgrade', (request: IncomingMessage, _stream, head: Buffer) => {
      const { socket } = request;
      const connection = this.#connections.get(socket.off('error', ignore).on('error', ignore));
      try {
        if (connection?.requests !== 0) {
          socket.destroy();
        } else if (isWebSocket(request)) {
          const client = this.#identify(request, connection);
          upgrades.accept(request, head, client, (opened) => (connection.webSocket = opened));
        } else {
          // Java's client offers an h2c upgrade with every request. Strip that header and parse the request again.
          socket.unshift(Buffer.concat([withoutUpgrade(request), head]));
          this.server.emit('connection', socket);
        }
      } catch (error) {
        context.activity.failed('upgrade', error);
        socket.destroy();
      }
    });
  }

  get connections(): number {
    return this.#limiter.size;
  }

  #onConnection(socket: Socket, maxConnections: number): void {
    if (this.#connections.has(socket)) return;
    const { activity } = this.#context;
    const payer = payerOf(socket.remoteAddress);
    // The client behind a proxy is not known yet, so treat it as an address with no connections.
    if (!this.#limiter.makeRoom(this.#isProxy(socket) ? undefined : payer.share, maxConnections)) {
      activity.warn('a connection is refused', 'max_connections');
      socket.destroy();
      return;
    }
    const connection = new Connection(() => {
      activity.displaced('connections');
      socket.destroy();
    });
    this.#limiter.charge(connection, payer);
    this.#connections.set(socket, connection);
    socket.on('close', () => this.#limiter.release(connection));
  }

  #isProxy({ remoteAddress = '0.0.0.0' }: Socket): boolean {
    const { trust_proxy, trusted_proxies } = this.#context.settings;
    return trust_proxy || inRanges(trusted_proxies, canonicalIp(remoteAddress));
  }

  /** Charges the connection to the sender of its latest request. */
  #identify(request: IncomingMessage, connection: Connection): Payer {
    const { settings, activity } = this.#context;
    if (request.headers['x-forwarded-for'] && !this.#isProxy(request.socket))
      activity.warn(
        'all clients of a proxy share its limits: list yours in trusted_proxies, or set trust_proxy if every request comes through it',
        'trust_proxy',
      );
    const client = clientOf(request, settings);
    if (connection.held) this.#limiter.charge(connection, client);
    return client;
  }

  #onRequest(request: IncomingMessage, response: ServerResponse): void {
    const connection = this.#connections.get(request.socket);
    if (!connection || ++connection.requests > MAX_PIPELINED) {
      request.socket.destroy();
      return;
    }
    const serve = (): void => {
      this.requests++;
      response.on('close', () => {
        this.requests--;
        connection.requests--;
      });
      void this.#serve(request, response, this.#identify(request, connection));
    };
    // A pipelined request is served once those before it have been answered.
    if (response.socket) serve();
    else response.once('socket', () => setImmediate(() => request.socket.destroyed || serve()));
  }

  async #serve(request: IncomingMessage, response: ServerResponse, client: Payer): Promise<void> {
    const context = this.#context;
    const output = new Output(response, client.share, context.responseBytes, context.activity);
    if (!this.server.listening) response.setHeader('Connection', 'close');
    try {
      const isReading = request.method === 'GET' || request.method === 'HEAD';
      if (!isReading && !allowsOrigin(context, request))
        throw new HttpError(403, 'the origin is not allowed');
      const path = pathOf(request);
      const found = this.#router.find(request.method as HTTPMethod, path);
      if (!found) throw new HttpError(404, 'not found');
      const { handler } = found.store as { handler: Handler };
      const query = new URLSearchParams(request.url?.slice(path.length));
      const reply = await handler({
        context,
        request,
        output,
        client,
        params: found.params,
        query,
      });
      if (reply) output.json(...reply);
    } catch (error) {
      this.#answerFailure(output, error);
    }
    context.activity.count(
      'requests',
      output.isOpen || response.writableEnded ? String(response.statusCode) : 'aborted',
    );
  }

  #answerFailure(output: Output, error: unknown): void {
    if (!output.isOpen || output.response.req.socket.destroyed) return;
    if (!(error instanceof HttpError)) this.#context.activity.failed('request', error);
    if (output.response.headersSent) output.abort();
    else if (error instanceof HttpError) output.json(error.status, { error: error.message });
    else if (isDiskFull(error)) output.json(507, { error: "the relay's disk is full" });
    else output.json(500, { error: 'internal error' });
  }
}
