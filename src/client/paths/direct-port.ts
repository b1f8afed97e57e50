import { formatEndpoint, requireEndpoint } from '../../net/endpoint.js';
import type { Conn } from '../../net/transport/conn.js';
import { pause } from '../../util/clock.js';
import { ignore } from '../../util/errors.js';
import { TokenBucket } from '../../util/token-bucket.js';
import type { PeerContext } from '../context.js';
import { dial } from '../relay/connection.js';
import { observe, type Mapping } from '../relay/observe.js';
import type { Addresses } from '../stream/messages.js';
import type { Session } from '../stream/session.js';
import { OPEN_MS } from './direct-search.js';
import { ownAddresses } from './own-addresses.js';
import { PunchRation } from './punch-ration.js';
import { CAN_SHARE_PORT, punch } from './punch.js';

/** All punches in this time leave from one port, since learning its mapping costs a request of the relay's quota. */
const MAPPING_MS = 30_000;

/** The host's side of going direct. Every connection that it makes goes to `accept`, as if it had come in at `port`. */
export class DirectPort {
  readonly #context: PeerContext;
  readonly #port: number;
  readonly #accept: (conn: Conn) => void;
  /** These are for all callers together, since one party can call under many keys. */
  readonly #dials = new TokenBucket({ burst: 40, perSecond: 1 });
  readonly #punches = new TokenBucket({ burst: 30, perSecond: 1 });
  readonly #ration = new PunchRation();
  #mapping: { readonly atMs: number; readonly made: Promise<Mapping | undefined> } | undefined;
  #ownIp: string | undefined;

  constructor(context: PeerContext, port: number, accept: (conn: Conn) => void) {
    this.#context = context;
    this.#port = port;
    this.#accept = accept;
  }

  async answer(session: Session, offer: Addresses): Promise<void> {
    const context = this.#context;
    const info = session.path?.info;
    const [mapped] = offer.mapped;
    const party = session.stream.remote.id;
    const nowMs = context.clock.monotonicMs();
    if (!info || info.direct) return;
    if (mapped) return this.#punch(session, info.route, mapped);
    const addresses = ownAddresses(context.localAddress, this.#port, info);
    const mayPunch = CAN_SHARE_PORT && this.#ration.allow(party, this.#ownIp, nowMs);
    session.send({ type: 'addresses', addresses, mapped: [], mayPunch });
    const supplier = { party, use: 'direct', relayIp: info.relayIp } as const;
    for (const address of offer.addresses) {
      if (this.#dials.tryTake(nowMs))
        dial(context, address, { supplier, timeoutMs: OPEN_MS }).then(this.#accept, ignore);
    }
  }

  close(): void {
    void this.#mapping?.made.then((mapping) => mapping?.connection.close());
  }

  async #punch(session: Session, relay: string, route: string): Promise<void> {
    const context = this.#context;
    const party = session.stream.remote.id;
    this.#ration.punched(party, requireEndpoint(route).host);
    if (!CAN_SHARE_PORT || !this.#punches.tryTake(context.clock.monotonicMs())) return;
    const mapping = await this.#mappingAt(relay);
    if (!mapping) return;
    const { host } = requireEndpoint(mapping.observed);
    this.#ownIp = host;
    // The listening port may be forwarded by the router.
    const forwarded = formatEndpoint({ host, port: this.#port });
    session.send({ type: 'addresses', addresses: [forwarded], mapped: [mapping.observed] });
    // Waiting for that message to arrive makes the two SYNs cross.
    await pause(context.clock, Math.min(500, (session.path?.roundTripMs ?? 0) / 2));
    await punch(context, mapping, { party, route }, OPEN_MS).then(this.#accept, ignore);
  }

  #mappingAt(relay: string): Promise<Mapping | undefined> {
    const context = this.#context;
    const atMs = context.clock.monotonicMs();
    if (this.#mapping && atMs - this.#mapping.atMs < MAPPING_MS) return this.#mapping.made;
    this.close();
    this.#mapping = { atMs, made: observe(context, relay).catch(context.warn) };
    return this.#mapping.made;
  }
}
