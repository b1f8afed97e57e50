// Makes one kind of traffic against the relay: node meter-traffic.js <kind> <transport> <port>
import { sleep } from '../support/wait.js';
import { newNamespace } from '../support/records.js';
import { WEBSOCKETS } from '../support/websocket.js';
import { Dialler } from '../support/wire.js';
import { RELAY_IP } from './network.js';

const [kind, transport, port] = process.argv.slice(2);
const relay = new Dialler({ teardown() {} }, Number(port), RELAY_IP, WEBSOCKETS[transport]);

const KINDS = {
  async download() {
    const { host, caller } = await relay.circuit();
    host.write(Buffer.alloc(10e6));
    await caller.read(10e6);
  },
  async game() {
    const { host, caller } = await relay.circuit();
    for (let tick = 0; tick < 60; tick++) {
      host.write(Buffer.alloc(40));
      await sleep(15);
      caller.write(Buffer.alloc(12));
      await sleep(15);
    }
  },
  async discoveries() {
    for (let i = 0; i < 60; i++) await relay.discover(newNamespace());
  },
  async junk() {
    for (let i = 0; i < 15; i++)
      await (await relay.open()).write('\0\x02\0\0', Buffer.alloc(131_072)).rest();
  },
};

await KINDS[kind]();
relay.hangUp();
