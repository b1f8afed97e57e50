// The fuzzer's inputs and targets for a tunnel: its frames at both ends, its invites, and its services.
import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { Duplex, PassThrough } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { RESET, TYPE, encodeHeader } from '#dist/tunnel/frames.js';
import { firstGuestOf, inviteOf } from '#dist/tunnel/guests.js';
import { TUNNEL_NETWORK, formatInvite, parseInvite } from '#dist/tunnel/invite.js';
import { parseChoices } from '#dist/tunnel/listen-plan.js';
import { Multiplexer } from '#dist/tunnel/multiplexer.js';
import { OfferReader } from '#dist/tunnel/offer.js';
import { MAX_PORTS, formatService, isPort, parseServices, portOf } from '#dist/tunnel/services.js';
import { StartError } from '#dist/util/errors.js';
import { Identity } from '#dist/wire/identity.js';
import { FakeClock } from '../support/fake-clock.js';

const [TCP, UDP, DOWN] = [portOf(1, false), portOf(1, true), portOf(2, false)];
const identity = Identity.fromBytes(Buffer.alloc(49, 1)).withKeyId();

const frames = (...list) =>
  Buffer.concat(list.map((each) => (Array.isArray(each) ? encodeHeader(...each) : each)));
const data = (id, text) => frames([TYPE.data, id, text.length], Buffer.from(text));
/** Id 1 is a TCP connection, and id 2 a UDP flow. */
const TRAFFIC = frames(
  data(1, 'bytes'),
  [TYPE.datagram, 2, 4],
  data(2, 'da'),
  [TYPE.credit, 1, 9],
  data(2, 'ta'),
  [TYPE.datagram, 2, 0],
  [TYPE.end, 1],
  [TYPE.reset, 2, RESET.refused],
);

/** Versions 1, 2 and 3, each with and without a network of its own. */
const INVITES = [['relay.example:1', '[::1]:2'], ['wss://relay.example/path']].flatMap((relays) =>
  [TUNNEL_NETWORK, identity.id].flatMap((networkId) =>
    [firstGuestOf(identity).secret, Buffer.alloc(16)].map((secret) =>
      formatInvite(inviteOf({ identity, relays, networkId }, secret)),
    ),
  ),
);

export const TUNNEL_CORPORA = {
  guestFrames: [
    frames([TYPE.open, 1, TCP], [TYPE.open, 2, UDP], [TYPE.open, 3, DOWN], TRAFFIC, TRAFFIC),
  ],
  hostFrames: [
    frames(
      [TYPE.service, 0, TCP],
      [TYPE.service, 0, UDP],
      [TYPE.place, 1, 2],
      [TYPE.firstPort, 0, TCP],
      TRAFFIC,
      [TYPE.full, 0],
    ),
  ],
  invite: INVITES.map((text) => Buffer.from(text)),
  inviteBody: INVITES.map((text) => Buffer.from(text.split('/').at(-1), 'hex').subarray(0, -3)),
  services: ['25565,24454/udp', 'nas.lan:80-82/tcp', '[::1]:53/UDP', '53/udp=[::]:54'].map((text) =>
    Buffer.from(text),
  ),
};

/** Gives `bytes` to a multiplexer in two reads. Its local sockets echo, and all must be closed in the end. */
async function feed(bytes, start) {
  const clock = new FakeClock();
  const stream = new Duplex({ read() {}, write: (_chunk, _encoding, done) => done() });
  const open = new Set();
  function tcp() {
    const socket = new PassThrough();
    open.add(socket.on('close', () => open.delete(socket)));
    return Object.assign(socket, { resetAndDestroy: () => socket.destroy() });
  }
  function udp(read) {
    const socket = {
      send(datagram) {
        assert.ok(open.has(socket) && datagram.length <= 65_507);
        read?.(datagram);
      },
      close: () => assert.ok(open.delete(socket), 'a UDP socket was closed twice'),
    };
    open.add(socket);
    return socket;
  }
  const multiplexer = start(clock, Object.assign(stream, { room: 4096 }), tcp, udp);
  const cut = (bytes.at(-1) ?? 0) % (bytes.length + 1);
  for (const chunk of [bytes.subarray(0, cut), bytes.subarray(cut)]) {
    stream.push(chunk);
    await nextTurn();
    assert.ok(multiplexer.heldBytes >= 0);
  }
  stream.destroy();
  await nextTurn();
  assert.deepEqual([open.size, multiplexer.sockets, clock.dueTimes], [0, 0, []]);
}

/** Returns undefined if `parse` refuses its input as it should, with a message for the user. */
function unlessRefused(parse) {
  try {
    return parse();
  } catch (error) {
    if (error instanceof StartError) return undefined;
    throw error;
  }
}

function checkInvite(text) {
  const invite = unlessRefused(() => parseInvite(text));
  if (invite) assert.deepEqual(parseInvite(formatInvite(invite)), invite);
}

export const TUNNEL_TARGETS = {
  guestFrames: (bytes) =>
    feed(
      bytes,
      (clock, stream, tcp, udp) =>
        new Multiplexer(clock, stream, {
          admit: (value) => [TCP, UDP, DOWN].find((port) => port === value),
          dial: async (port) => (port === TCP ? tcp() : Promise.reject(new Error('it is down'))),
          dialUdp: async (_port, read) => udp(read),
        }),
    ),
  hostFrames: (bytes) =>
    feed(bytes, (clock, stream, tcp, udp) => {
      const multiplexer = new Multiplexer(clock, stream);
      const reader = new OfferReader();
      multiplexer.open(tcp(), TCP);
      multiplexer.openFlow(udp(), UDP).read(Buffer.of(1));
      return multiplexer.on('frame', (...frame) => {
        const { ports = [TCP] } = reader.read(...frame) ?? {};
        assert.ok(ports.length > 0 && ports.length <= MAX_PORTS && ports.every(isPort));
      });
    }),
  invite: (bytes) => checkInvite(`${bytes}`),
  /** With a true checksum, or no changed body would get past that. */
  inviteBody(body) {
    const checksum = createHash('sha256').update(body).digest('hex').slice(0, 6);
    checkInvite(`nodera://relay.example:1/${body.toString('hex')}${checksum}`);
  },
  services(bytes) {
    unlessRefused(() => parseChoices([`${bytes}`], []));
    const services = unlessRefused(() => parseServices([`${bytes}`]));
    if (!services) return;
    assert.ok(services.length <= MAX_PORTS && services.every(({ port }) => isPort(port)));
    assert.deepEqual(parseServices(services.map(formatService)), services);
  },
};
