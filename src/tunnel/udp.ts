import { createSocket, type Socket } from 'node:dgram';
import { once } from 'node:events';
import { familyOf } from '../net/address.js';
import type { Endpoint } from '../net/endpoint.js';
import { ignore } from '../util/errors.js';

/** It covers a burst while the event loop is busy. The kernel lowers it to its own ceiling. */
const BUFFER_BYTES = 4 * 1024 * 1024;
/** Above this many datagrams that the kernel has not taken, more are dropped. */
const MAX_UNSENT = 16;

/** Binds a socket to an IP address. It has an `error` listener that does nothing. */
export async function bindUdp({ host, port }: Endpoint): Promise<Socket> {
  const family = familyOf(host);
  const socket = createSocket({
    type: family === 6 ? 'udp6' : 'udp4',
    // Only IP addresses are used, and Node's own lookup would defer each datagram.
    lookup: (ip, _options, found) => found(null, ip, family),
  }).on('error', ignore);
  try {
    const listening = once(socket, 'listening');
    socket.bind(port, host);
    await listening;
    // macOS sends no datagram that is larger than the send buffer.
    socket.setSendBufferSize(BUFFER_BYTES / 16);
    socket.setRecvBufferSize(BUFFER_BYTES);
    return socket;
  } catch (error) {
    socket.close();
    throw error;
  }
}

/** Without `to`, the socket must be connected. */
export function sendDatagram(socket: Socket, datagram: Buffer, to?: Endpoint): void {
  if (socket.getSendQueueCount() > MAX_UNSENT) return;
  if (to) socket.send(datagram, to.port, to.host);
  else socket.send(datagram);
}
