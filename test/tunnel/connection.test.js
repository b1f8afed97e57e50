// A host's connections to a real service, with the guest's frames written by the test.
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { Duplex } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import t from 'tap';
import { TYPE, TunnelFrameParser, encodeHeader } from '#dist/tunnel/frames.js';
import { Multiplexer } from '#dist/tunnel/multiplexer.js';
import { FakeClock } from '../support/fake-clock.js';
import { servicesOf } from '../support/tunnel.js';
import { until } from '../support/wait.js';
import { Wire } from '../support/wire.js';

const FIRST_CREDIT_BYTES = 64 * 1024;
const READ_BYTES = 64 * 1024;

/** Each dial waits until the test calls its entry in `dials`, so the host grants no credit before that. */
function newHost() {
  const [dials, resets] = [[], []];
  const parser = new TunnelFrameParser({
    data() {},
    control: (type, id) => type === TYPE.reset && resets.push(id),
  });
  const stream = new Duplex({
    read() {},
    write(chunk, _encoding, done) {
      parser.push(chunk);
      done();
    },
  });
  new Multiplexer(
    new FakeClock(),
    Object.assign(stream, { room: 65_536 }),
    servicesOf(() => new Promise((resolve) => dials.push(resolve))),
  );
  async function receive(...frames) {
    stream.push(Buffer.concat(frames));
    for (let turn = 0; turn < 4; turn++) await nextTurn();
  }
  return { stream, dials, resets, receive };
}

/** Resolves to the host's end of a new connection to a service, and the service's end. */
async function dialService(t) {
  const server = createServer({ allowHalfOpen: true });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const socket = connect({ host: '127.0.0.1', port: server.address().port, allowHalfOpen: true });
  const [[accepted]] = await Promise.all([once(server, 'connection'), once(socket, 'connect')]);
  server.close();
  t.teardown(() => [socket, accepted].forEach((end) => end.destroy()));
  return [socket, new Wire(accepted)];
}

const open = (id) => encodeHeader(TYPE.open, id);
const data = (id, bytes) =>
  Buffer.concat([encodeHeader(TYPE.data, id, bytes), Buffer.alloc(bytes)]);

t.test('a connection that sends past its credit is reset, and no other is', async (t) => {
  const host = newHost();
  await host.receive(open(1), open(2), data(2, 5));

  for (let piece = 0; piece < 16; piece++) await host.receive(data(1, 16 * 1024));
  t.strictSame(host.resets, [1]);

  const [socket, service] = await dialService(t);
  host.dials[1](socket);
  t.equal((await service.read(5)).length, 5);
});

t.test('a whole read that starts within the credit is delivered', async (t) => {
  const host = newHost();
  await host.receive(open(1), data(1, FIRST_CREDIT_BYTES - 1), data(1, READ_BYTES));
  await host.receive(encodeHeader(TYPE.end, 1));

  const [socket, service] = await dialService(t);
  host.dials[0](socket);
  t.equal((await service.rest()).length, FIRST_CREDIT_BYTES - 1 + READ_BYTES);
  t.strictSame(host.resets, []);
});

t.test('when a stream fails, its connections are reset rather than ended', async (t) => {
  const host = newHost();
  const [socket, service] = await dialService(t);
  await host.receive(open(1), data(1, 5));
  host.dials[0](socket);
  await service.read(5);

  host.stream.destroy(new Error('no path'));
  await until(() => service.ended);
  t.equal(service.socket.errored?.code, 'ECONNRESET');
});

t.test('a dial that succeeds after its connection was reset is not left open', async (t) => {
  const host = newHost();
  await host.receive(open(1), data(1, 5), encodeHeader(TYPE.reset, 1));

  const [socket, service] = await dialService(t);
  host.dials[0](socket);
  await until(() => service.ended);
  t.equal(service.socket.errored?.code, 'ECONNRESET');
  t.equal(service.buffered, 0);
});
