import { createHmac, randomBytes } from 'node:crypto';
import type { Socket } from 'node:net';
import { addressOf, canonicalIp, type Address } from '../../net/address.js';
import { ConnectionLimiter, type Payer, type Slot } from '../../net/connection-limiter.js';
import { inRanges } from '../../net/ranges.js';
import { shareKeyOf, type ShareKey } from '../../net/shares.js';
import { PacketMeter } from '../../net/packet-meter.js';
import type { Host } from '../service.js';
import { MAX_CONNECTIONS, type Settings } from './settings.js';

const MAX_CONNECTIONS_PER_ADDRESS = 256;

/** Limits the listener's connections. For privacy it keeps only HMACs of addresses, under a key never saved. */
export class PresenceConnections {
  readonly #host: Host;
  readonly #settings: Settings;
  readonly #key = randomBytes(32);
  readonly #limiter = new ConnectionLimiter();
  readonly #slots = new WeakMap<Socket, Slot & { readonly meter: PacketMeter }>();

  constructor(host: Host, settings: Settings) {
    this.#host = host;
    this.#settings = settings;
  }

  accept(socket: Socket): void {
    const { activity, server } = this.#host;
    const ip = canonicalIp(socket.remoteAddress ?? '0.0.0.0');
    const payer = this.#payerOf(ip);
    const meter = new PacketMeter(this.#host.relay.budget, socket, ip);
    meter.payer = payer;
    socket.on('close', () => {
      meter.closed();
      server.replies.chargeMetered((meter.payer ?? payer).share, meter);
    });
    const isProxy = inRanges(this.#settings.trusted_proxies, ip);
    const isAllowed =
      isProxy ||
      (server.access.allows(ip) &&
        this.#limiter.isBelow(payer.address, MAX_CONNECTIONS_PER_ADDRESS));
    // The client behind a proxy is not known yet, so treat it as an address with no connections.
    const newcomer = isProxy ? undefined : payer.share;
    const isUnaffordable = isProxy
      ? this.#host.relay.budget.isExhausted
      : server.replies.refusalAtAccept(payer.share);
    if (!isAllowed || isUnaffordable || !this.#limiter.makeRoom(newcomer, MAX_CONNECTIONS)) {
      socket.destroy();
      return;
    }
    const displace = (): void => {
      activity.displaced('presence_connections');
      socket.destroy();
    };
    const slot = { held: undefined, rank: 0, displace, meter };
    this.#slots.set(socket, slot);
    this.#limiter.charge(slot, payer);
    socket.on('close', () => this.#limiter.release(slot));
  }

  /** Counts an answer against the budget. Returns false if it must not be sent. */
  spend(socket: Socket, bytes: number): boolean {
    if (!this.#host.server.replies.spend(bytes)) return false;
    this.#slots.get(socket)?.meter.wrote(bytes);
    return true;
  }

  /** Counts a connection and its input against its latest request's sender, and returns that sender's share key. */
  identify(socket: Socket, ip: string): ShareKey {
    const payer = this.#payerOf(ip);
    const slot = this.#slots.get(socket);
    if (slot?.held) this.#limiter.charge(slot, payer);
    if (slot) {
      slot.meter.payer = payer;
      slot.meter.read();
      this.#host.server.replies.chargeMetered(payer.share, slot.meter);
    }
    return payer.share;
  }

  #payerOf(ip: string): Payer {
    const digest = (text: string): string =>
      createHmac('sha256', this.#key).update(text).digest('base64');
    const address = addressOf(ip);
    return { address: digest(address) as Address, share: digest(shareKeyOf(address)) as ShareKey };
  }
}
