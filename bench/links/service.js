// The service in the home. A connection's first byte says what it is for.
// Datagrams to the same port number are echoed.
import { createSocket } from 'node:dgram';
import { createServer } from 'node:net';
import { REQUESTS, sendForever } from './traffic.js';

/** Below the ports that the kernel hands out, so it is free on the guest's side too. */
const PORT = 7000;

const server = createServer({ noDelay: true }, (socket) => {
  socket.on('error', () => {});
  socket.once('data', (chunk) => {
    const request = chunk.toString('latin1', 0, 1);
    if (request === REQUESTS.download) sendForever(socket);
    else if (request === REQUESTS.echo) socket.pipe(socket).write(chunk);
    else socket.resume();
  });
});
const udp = createSocket('udp4');
udp.on('message', (datagram, from) => udp.send(datagram, from.port, from.address));
server.listen(PORT, '0.0.0.0', () => udp.bind(PORT, () => console.log(PORT)));
