import type { Address } from '../net/address.js';
import type { ConnectionLimiter, Payer, Slot } from '../net/connection-limiter.js';
import type { ShareKey } from '../net/shares.js';
import type { SocketAccount } from '../net/memory/account.js';
import type { RemoteReservation, Reservation } from '../relay/interfaces.js';
import type { Activity } from './activity.js';
import type { Replies } from './replies.js';
import type { CoreSettings } from './settings.js';

interface SlotContext {
  readonly settings: CoreSettings;
  readonly limiter: ConnectionLimiter;
  readonly replies: Replies;
  readonly activity: Activity;
}

/** Charges a connection, and its bytes, to an address. A caller pays for both legs of a circuit. */
export abstract class ConnectionSlot<Context extends SlotContext> implements Slot, Payer {
  address: Address;
  share: ShareKey;
  /** The peer's exact IP address. It is not known if another daemon acts for the peer. */
  ip: string | undefined;
  /** Passed on to the circuit's leg. See `Leg.lingerMs`. */
  lingerMs: number | undefined;
  held: Slot['held'];
  protected readonly context: Context;
  /** True while the caller's address is also charged for a leg to another daemon. */
  #paysForRemoteLeg = false;
  /** What it cost to open this connection and reserve on it. */
  #openingBytes = 0;

  /** This checks no connection limit: the server must have done so. */
  constructor(ip: string, payer: Payer, context: Context) {
    this.ip = ip;
    this.address = payer.address;
    this.share = payer.share;
    this.context = context;
    context.limiter.charge(this, payer);
  }

  abstract readonly account: SocketAccount;
  abstract get rank(): number;
  abstract displace(): void;

  claimHostSlot(host: Reservation | RemoteReservation): boolean {
    const { limiter, settings } = this.context;
    this.#payForRemoteLeg(false);
    const isAlreadyPaid = host.holder?.address === this.address;
    if (!isAlreadyPaid && !limiter.isBelow(this.address, settings.max_connections_per_ip))
      return false;
    this.#payForRemoteLeg(!host.holder);
    return true;
  }

  /** Treats this connection as coming from `payer`, for which another daemon has opened it. */
  actFor(payer: Payer): void {
    this.ip = undefined;
    this.address = payer.address;
    this.share = this.account.share = payer.share;
    this.chargeSlotTo(payer);
  }

  /** With `isPaid`, a caller has paid for this connection, by using up the host's last one. */
  noteOpeningCost(isPaid: boolean): void {
    const { meter } = this.account.conn;
    if (!meter) return;
    this.#openingBytes ||= meter.unpaidBytes;
    if (isPaid) meter.takeUnpaid();
  }

  /** A caller pays for the host's next connection, or strangers could put a host in debt by calling it. */
  protected chargeCaller(caller: Payer): void {
    const { meter } = this.account.conn;
    this.chargeSlotTo(caller);
    this.context.replies.addDebt(caller.share, this.#openingBytes);
    if (meter) meter.payer = caller;
  }

  /** Charges for bytes that this peer causes to be sent, and that are never refused or delayed. */
  chargeReply(bytes: number): void {
    this.context.replies.charge(this.share, bytes);
    this.context.activity.emit('charged', this.address, bytes);
  }

  /** Charges for the answer to a query, and returns how long to delay it, or else refuses it. */
  admitReply(bytes: number): number | 'quota' {
    const delayMs = this.context.replies.admit(this.share, bytes);
    if (delayMs !== 'quota') this.context.activity.emit('charged', this.address, bytes);
    return delayMs;
  }

  protected chargeSlotTo({ address, share }: Payer): void {
    if (this.held) this.context.limiter.charge(this, { address, share });
  }

  protected releaseSlot(): void {
    this.context.limiter.release(this);
    this.#payForRemoteLeg(false);
  }

  #payForRemoteLeg(pays: boolean): void {
    if (pays !== this.#paysForRemoteLeg) this.context.limiter.count(this.address, pays ? 1 : -1);
    this.#paysForRemoteLeg = pays;
  }
}
