// The service in the home. A connection's first byte says what it is for.
import { createServer } from 'node:net';
import { REQUESTS, sendForever } from './traffic.js';

const server = createServer({ noDelay: true }, (socket) => {
  socket.on('error', () => {});
  socket.once('data', (chunk) => {
    const request = chunk.toString('latin1', 0, 1);
    if (request === REQUESTS.download) sendForever(socket);
    else if (request === REQUESTS.echo) socket.pipe(socket).write(chunk);
    else socket.resume();
  });
});
server.listen(0, '0.0.0.0', () => console.log(server.address().port));
