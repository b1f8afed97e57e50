import { Duplex } from 'node:stream';
import { multiaddr } from '@multiformats/multiaddr';
import { inProject, launch } from '../../test/support/binary.js';
import { until } from '../../test/support/wait.js';
import { newNode } from './node.js';

const PROTOCOL = '/bench/1';

function asDuplex(stream) {
  const duplex = new Duplex({
    read() {},
    write(chunk, _encoding, done) {
      if (stream.send(chunk)) done();
      else stream.addEventListener('drain', () => done(), { once: true });
    },
  });
  stream.addEventListener('message', ({ data }) => duplex.push(data.subarray()));
  return duplex;
}

export async function libp2p(t) {
  const relay = launch(t, [process.execPath, inProject('bench/libp2p/relay.js')]);
  const circuitAddress = `${(await until(() => relay.stdout)).trim()}/p2p-circuit`;
  return {
    pid: relay.child.pid,
    mebibytes: 128,
    async circuit() {
      const [host, guest] = await Promise.all([newNode([circuitAddress]), newNode([])]);
      t.teardown(() => Promise.all([host.stop(), guest.stop()]));
      const answered = Promise.withResolvers();
      await host.handle(PROTOCOL, (stream) => answered.resolve(asDuplex(stream)));
      const near = await guest.dialProtocol(
        multiaddr(`${circuitAddress}/p2p/${host.peerId}`),
        PROTOCOL,
      );
      return [asDuplex(near), await answered.promise];
    },
  };
}
