import { randomBytes, randomUUID } from 'node:crypto';
import { text } from 'node:stream/consumers';
import { Peer } from 'nodera-rendezvous';

/** A new world: `peer(options)` makes a client in it, which is closed when the test ends. */
export function newWorld(t, ...relays) {
  const world = { networkId: randomUUID(), genesisHash: randomBytes(32) };
  return {
    namespace: world.networkId.replaceAll('-', '') + world.genesisHash.toString('hex'),
    peer(options) {
      const peer = new Peer({ relays, ...world, ...options });
      t.teardown(() => peer.close());
      return peer;
    },
  };
}

export const RAW = { raw: true };
export const echo = (circuit) => circuit.pipe(circuit);
export const exchange = async (circuit, words) => text((await circuit).end(words));
