import { formatEndpoint, requireEndpoint } from '../../net/endpoint.js';
import type { Conn } from '../../net/transport/conn.js';
import { pause } from '../../util/clock.js';
import { ignore } from '../../util/errors.js';
import { TokenBucket } from '../../util/token-bucket.js';
import type { PeerContext } from '../context.js';
import { mayDial } from '../dial-policy.js';
import { dial } from '../relay/connection.js';
import { observe } from '../relay/observe.js';
import type { Addresses } from '../stream/messages.js';
import type { Session } from '../stream/session.js';
import { OPEN_MS, ownAddresses } from './direct-search.js';
import { CAN_SHARE_PORT, punch } from './punch.js';

/** The host's side of going direct. Every connection that it makes goes to `accept`, as if it had come in at `port`. */
export class DirectPort {
  readonly #context: PeerContext;
  readonly #port: number;
  readonly #accept: (conn: Conn) => void;
  readonly #dials = new TokenBucket({ burst: 60, perSecond: 0.5 });
  /** Each punch costs one request of the relay's quota. */
  readonly #punches = new TokenBucket({ burst: 30, perSecond: 0.25 });

  constructor(context: PeerContext, port: number, accept: (conn: Conn) => void) {
    this.#context = context;
    this.#port = port;
    this.#accept = accept;
  }

  async answer(session: Session, offer: Addresses): Promise<void> {
    const context = this.#context;
    const { direct, route: relay } = session.path?.info ?? {};
    const [theirMapped] = offer.mapped;
    if (direct || !relay) return;
    if (theirMapped) return this.#punch(session, relay, theirMapped);
    session.send({
      type: 'addresses',
      addresses: ownAddresses(context, this.#port, relay),
      mapped: [],
    });
    if (!this.#dials.tryTake(context.clock.monotonicMs())) return;
    for (const address of offer.addresses.filter((each) => mayDial(each, 'direct', [relay])))
      dial(context, address, { timeoutMs: OPEN_MS }).then(this.#accept, ignore);
  }

  async #punch(session: Session, relay: string, theirMapped: string): Promise<void> {
    const context = this.#context;
    if (!CAN_SHARE_PORT || !this.#punches.tryTake(context.clock.monotonicMs())) return;
    const mapping = await observe(context, relay);
    // The listening port may be forwarded by the router.
    const forwarded = formatEndpoint({ ...requireEndpoint(mapping.observed), port: this.#port });
    session.send({ type: 'addresses', addresses: [forwarded], mapped: [mapping.observed] });
    // Waiting for that message to arrive makes the two SYNs cross.
    await pause(context.clock, Math.min(500, (session.path?.roundTripMs ?? 0) / 2));
    await punch(context, mapping, theirMapped, OPEN_MS).then(this.#accept, ignore);
    mapping.connection.close();
  }
}
