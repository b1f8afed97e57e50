// Carries the lab's Ethernet frames as UDP datagrams, late, and loses some: delay.js <ms> <loss>
// The frames from port 9000 go to 9001 and back, those from 9002 to 9003, and so on.
import { createSocket } from 'node:dgram';
import { seeded } from '../support/script.js';

const [delayMs, loss] = process.argv.slice(2).map(Number);
const random = seeded(13);
const socket = createSocket({ type: 'udp4', recvBufferSize: 1 << 22 }, (frame, { port }) => {
  if (random(10_000) >= loss * 10_000)
    setTimeout(() => socket.send(frame, port ^ 1, '127.0.0.1'), delayMs);
});
socket.bind(8999, '127.0.0.1', () => console.log('ready'));
