import { timingSafeEqual } from 'node:crypto';
import type { Socket } from 'node:net';
import { Peer, type Identity, type Stream } from '../client/index.js';
import { dial } from '../net/transport/dial.js';
import { SOCKET_OPTIONS } from '../net/transport/tcp.js';
import { formatEndpoint, type Endpoint } from '../net/endpoint.js';
import { messageOf } from '../util/errors.js';
import { type Observer, type Tunnel } from './events.js';
import { TYPE } from './frames.js';
import { SECRET_BYTES, formatInvite, worldOf } from './invite.js';
import { Multiplexer } from './multiplexer.js';

const SERVICE_DIAL_MS = 10_000;
const MAX_GUESTS = 256;

export interface ShareOptions {
  readonly service: Endpoint;
  readonly relays: readonly string[];
  readonly networkId: string;
  readonly identity: Identity;
  readonly direct: boolean;
}

/** Offers one TCP service to whoever holds the invite. It resolves once a relay will take their calls. */
export async function share(
  options: ShareOptions,
  observer: Observer,
): Promise<Tunnel & { invite: string }> {
  const { service, relays, networkId, identity, direct } = options;
  const secret = identity.derive('tunnel secret').subarray(0, SECRET_BYTES);
  const invite = { relays, networkId, secret, publicKey: identity.publicKey };
  const peer = new Peer({ ...worldOf(invite), identity });
  const streams = new Set<Stream>();

  async function dialService(): Promise<Socket> {
    try {
      return await dial(service, { ...SOCKET_OPTIONS, timeoutMs: SERVICE_DIAL_MS });
    } catch (error) {
      observer.notice(
        `cannot reach the service at ${formatEndpoint(service)}: ${messageOf(error)}`,
      );
      throw error;
    }
  }

  function serve(stream: Stream): void {
    const multiplexer = new Multiplexer(stream, dialService);
    streams.add(stream.on('close', () => streams.delete(stream)));
    multiplexer.send(TYPE.port, 0, service.port);
    observer.linked({ stream, multiplexer });
  }

  const accept = (_source: string, token: Buffer): boolean =>
    token.length === secret.length && timingSafeEqual(token, secret) && streams.size < MAX_GUESTS;
  await peer.listen(serve, { direct, accept });
  peer.on('reachability', () =>
    observer.notice(
      peer.reservation ? `reachable at ${peer.relay ?? ''}` : 'no relay is reachable: trying again',
    ),
  );
  // Registering stops a stranger from taking calls by reserving under this id.
  await peer
    .register()
    .catch((error: unknown) => observer.notice(`cannot register: ${messageOf(error)}`));

  return {
    invite: formatInvite(invite),
    async close() {
      for (const stream of streams) stream.destroy();
      await peer.removeAllListeners().close();
    },
  };
}
