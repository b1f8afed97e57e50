// Admits WebSockets, by their origin and their login.
import type { IncomingMessage } from 'node:http';
import type { Duplex } from 'node:stream';
import { WebSocketServer, type WebSocket } from 'ws';
import type { Payer } from '../../net/connection-limiter.js';
import { Turns } from '../../util/turns.js';
import type { Context } from '../context.js';
import { receiveText } from '../messages/dispatch.js';
import { abortSnapshotOn } from '../messages/snapshots.js';
import { readShardFrame } from '../protocol/messages.js';
import { maxMessageBytes } from '../settings.js';
import { PeerSocket, type SocketContext } from '../socket/peer-socket.js';
import { allowsOrigin, findLogins, pathOf } from './auth.js';

function refuse(stream: Duplex, status: string, error: string): void {
  const body = JSON.stringify({ error });
  const headers = `Connection: close\r\nContent-Type: application/json\r\nContent-Length: ${body.length}`;
  stream.end(`HTTP/1.1 ${status}\r\n${headers}\r\n\r\n${body}`, () => stream.destroy());
}

export const isWebSocket = ({ headers }: IncomingMessage): boolean =>
  headers.upgrade?.toLowerCase() === 'websocket';

/** Re-encodes the request line and headers without the Upgrade header. */
export function withoutUpgrade(request: IncomingMessage): Buffer {
  const lines = Object.entries(request.headersDistinct).flatMap(([name, values = []]) =>
    name === 'upgrade' ? [] : values.map((value) => `${name}: ${value}\r\n`),
  );
  const { method = '', url = '', httpVersion } = request;
  return Buffer.from(`${method} ${url} HTTP/${httpVersion}\r\n${lines.join('')}\r\n`, 'latin1');
}

export class Upgrades {
  readonly #context: Context;
  readonly #server: WebSocketServer;
  readonly #socketContext: SocketContext;

  constructor(context: Context) {
    const { clock, activity, hub, offers, nodeStreams } = context;
    this.#context = context;
    const maxPayload = maxMessageBytes(context.settings);
    this.#server = new WebSocketServer({
      noServer: true,
      clientTracking: false,
      autoPong: false,
      maxPayload,
    });
    this.#socketContext = {
      clock,
      activity,
      ceiling: context.socketBytes,
      turns: new Turns(),
      onText: (socket, frame, isOverRate) => receiveText(context, socket, frame, isOverRate),
      onBinary(socket, data) {
        const frame = readShardFrame(data);
        if (frame) nodeStreams.find(socket, frame.requestId)?.bytes(frame.bytes);
      },
      onGone(socket) {
        hub.remove(socket);
        offers.socketClosed(socket);
        nodeStreams.socketClosed(socket);
        abortSnapshotOn(context, socket);
      },
    };
  }

  /** `onOpen` is given the socket, unless the upgrade is refused. */
  accept(
    request: IncomingMessage,
    head: Buffer,
    client: Payer,
    onOpen: (socket: PeerSocket) => void,
  ): void {
    const { socket: stream } = request;
    if (pathOf(request) !== '/ws') refuse(stream, '404 Not Found', 'not found');
    else if (!allowsOrigin(this.#context, request))
      refuse(stream, '403 Forbidden', 'the origin is not allowed');
    else
      this.#server.handleUpgrade(request, stream, head, (ws) =>
        onOpen(this.#admit(ws, request, client)),
      );
  }

  #admit(ws: WebSocket, request: IncomingMessage, client: Payer): PeerSocket {
    const { hub, peers } = this.#context;
    const [login] = findLogins(this.#context, request);
    const socket = new PeerSocket(ws, request.socket, client.share, this.#socketContext);
    hub.sockets.add(socket);
    if (login) {
      socket.login = login;
      hub.admit(socket, { id: login.device_id, account_id: login.account_id, kind: 'device' });
      peers.noteSeen(login.device_id);
    }
    // Close code 4001 tells the web app to stop reconnecting.
    if (!login && request.headers.origin !== undefined) socket.close(4001, 'unauthorized');
    else socket.send('node_auth_challenge', { nonce: socket.nonce });
    return socket;
  }
}
