import { timingSafeEqual } from 'node:crypto';
import type { Socket } from 'node:net';
import { Peer, type Identity, type Stream, type WayOptions } from '../client/index.js';
import { dial } from '../net/transport/dial.js';
import { formatEndpoint, type Endpoint } from '../net/endpoint.js';
import type { Clock } from '../util/clock.js';
import { messageOf } from '../util/errors.js';
import { freeDescriptors } from '../util/files.js';
import type { Link, Observer, Tunnel } from './events.js';
import { TYPE, encodeHeader } from './frames.js';
import { SECRET_BYTES, formatInvite, worldOf } from './invite.js';
import { HOLD_MS, Links } from './links.js';
import { LOCAL_SOCKET_OPTIONS } from './local-socket.js';
import { Multiplexer } from './multiplexer.js';

const SERVICE_DIAL_MS = 10_000;
/** The rest are for handshakes, which may take a quarter, and for attempts to go direct. */
const GUESTS_SHARE_OF_DESCRIPTORS = 0.65;

export interface ShareOptions {
  readonly clock: Clock;
  readonly service: Endpoint;
  readonly relays: readonly string[];
  readonly networkId: string;
  readonly identity: Identity;
  readonly direct: boolean;
  readonly ways?: WayOptions;
}

/** Offers one TCP service to whoever holds the invite. It resolves once a relay will take their calls. */
export async function share(
  options: ShareOptions,
  observer: Observer,
): Promise<Tunnel & { invite: string }> {
  const { clock, service, relays, networkId, identity, direct } = options;
  const secret = identity.derive('tunnel secret').subarray(0, SECRET_BYTES);
  const invite = { relays, networkId, secret, publicKey: identity.publicKey };
  const peer = new Peer({
    ...worldOf(invite),
    ...options.ways,
    identity,
    resumeTimeoutMs: HOLD_MS,
  });
  const links = new Links(clock, GUESTS_SHARE_OF_DESCRIPTORS * (await freeDescriptors()));

  async function dialService(): Promise<Socket> {
    try {
      return await dial(service, { ...LOCAL_SOCKET_OPTIONS, timeoutMs: SERVICE_DIAL_MS });
    } catch (error) {
      observer.notice(
        `cannot reach the service at ${formatEndpoint(service)}: ${messageOf(error)}`,
      );
      throw error;
    }
  }

  function serve(stream: Stream): void {
    // Several guests may have been accepted for the last place.
    if (!links.admitLink()) {
      stream.destroy();
      return;
    }
    const dialIfRoom = () => (links.admitConnection(link) ? dialService() : undefined);
    const link: Link = { stream, multiplexer: new Multiplexer(clock, stream, dialIfRoom) };
    links.add(link);
    link.multiplexer.sendFirst(encodeHeader(TYPE.port, 0, service.port));
    observer.linked(link);
  }

  const accept = (_source: string, token: Buffer): boolean =>
    token.length === secret.length && timingSafeEqual(token, secret) && links.admitLink();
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
      for (const { stream } of links.all) stream.destroy();
      await peer.removeAllListeners().close();
    },
  };
}
