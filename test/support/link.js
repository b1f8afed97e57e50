import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { sleep } from './wait.js';

/**
 * A fixed endpoint in front of a store. Set `target` to send new connections elsewhere, and `delayMs`
 * to hold back what the store sends. `drop` cuts the open connections, and loses what they hold.
 */
export async function startLink(t, target) {
  const sockets = new Set();
  const drop = () => sockets.forEach((socket) => socket.destroy());
  const server = createServer({ noDelay: true }, (near) => {
    const far = connect({ host: '127.0.0.1', port: link.target.port, noDelay: true });
    let delivered = Promise.resolve();
    near.pipe(far).on('data', (chunk) => {
      const due = link.delayMs > 0 && sleep(link.delayMs);
      delivered = delivered.then(() => due).then(() => near.write(chunk));
    });
    for (const [socket, other] of [
      [near, far],
      [far, near],
    ]) {
      sockets.add(socket.on('error', () => {}));
      socket.on('close', () => sockets.delete(socket) && other.destroy());
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => server.close() && drop());
  const url = target.url?.replace(/\d+$/, server.address().port);
  const link = { url, port: server.address().port, target, delayMs: 0, drop };
  return link;
}
