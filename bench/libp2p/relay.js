// js-libp2p's circuit relay v2, with its limits on reservations, bytes and time lifted.
import { circuitRelayServer } from '@libp2p/circuit-relay-v2';
import { newNode } from './node.js';

const relay = circuitRelayServer({
  reservations: { maxReservations: 1000, applyDefaultLimit: false },
});
const node = await newNode(['/ip4/127.0.0.1/tcp/0'], { relay });
console.log(node.getMultiaddrs()[0].toString());
