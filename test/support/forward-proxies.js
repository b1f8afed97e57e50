// An HTTP and a SOCKS5 proxy, which know one name: relay.invalid.
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { startService } from './tunnel.js';

function forward(near, port, greeting) {
  const far = connect({ host: '127.0.0.1', port, allowHalfOpen: true }, () => near.write(greeting));
  far.on('error', () => near.destroy());
  near
    .on('close', () => far.destroy())
    .pipe(far)
    .pipe(near);
}

/** `ports` maps each port that may be asked for to a loopback port. `asked` lists what was. */
export async function startHttpProxy(t, ports, { credentials, server = createServer() } = {}) {
  const asked = [];
  server.on('connect', ({ url, headers }, near) => {
    const port = ports[/^relay\.invalid:(\d+)$/.exec(url)?.[1]];
    asked.push(url);
    near.on('error', () => {});
    if (credentials && headers['proxy-authorization'] !== `Basic ${btoa(credentials)}`)
      near.end('HTTP/1.1 407 Who\r\n\r\n');
    else if (port) forward(near, port, 'HTTP/1.1 200 OK\r\n\r\n');
    else near.end('HTTP/1.1 403 No\r\n\r\n');
  });
  const port = await startService(t, (socket) => server.emit('connection', socket));
  return { asked, address: `127.0.0.1:${port}` };
}

export async function startSocksProxy(t, ports, [user, password]) {
  const login = Buffer.from([
    1,
    user.length,
    ...Buffer.from(user),
    password.length,
    ...Buffer.from(password),
  ]);
  const port = await startService(t, async (near) => {
    const next = () => new Promise((resolve) => near.once('data', resolve));
    await next();
    near.write(Buffer.of(5, 2));
    const isKnown = login.equals(await next());
    near.write(Buffer.of(1, isKnown ? 0 : 1));
    const request = await next();
    const target =
      `${request.subarray(5, -2)}` === 'relay.invalid' &&
      ports[request.readUInt16BE(request.length - 2)];
    const reply = Buffer.of(5, target ? 0 : 2, 0, 1, 0, 0, 0, 0, 0, 0);
    if (target) forward(near, target, reply);
    else near.end(reply);
  });
  return `127.0.0.1:${port}`;
}
