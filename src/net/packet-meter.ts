// A provider's meter counts packets. Node cannot read a socket's packet counts, so this estimates them.
import type { Clock } from '../util/clock.js';
import type { Payer } from './connection-limiter.js';

/** Ethernet, IP and TCP with timestamps. */
const HEADER_BYTES = { ipv4: 66, ipv6: 86 };
const PAYLOAD_BYTES = 1448;
/** The packets that open and close a connection. */
const CONNECTION_PACKETS = { out: 3, in: 4 };
/** An acknowledgement waits this long for data that it can ride on. */
const DELAYED_ACK_MS = 40;
/** From this size on, one acknowledgement more or less is not worth a reading of the clock. */
const BULK_PACKETS = 16;
/** The kernel probes a quiet connection this often, and gives up on a silent one about 10 s later. */
export const KEEPALIVE_MS = 30_000;

export interface Billing {
  readonly clock: Clock;
  readonly countsInput: boolean;
  spend(bytes: number): void;
}

interface MeteredSocket {
  readonly bytesRead: number;
  readonly remoteAddress?: string | undefined;
}

/**
 * Counts what one socket costs besides the payload that is written to it, which its writer counts:
 * headers, acknowledgements, and all input if that is billed.
 */
export class PacketMeter {
  /** The peer that is behind the socket, once that is known. */
  payer: Payer | undefined;
  hasKeepalive = false;
  /** What has been counted, and not yet charged to a share of the pace: for input, and for the rest. */
  unpaidReadBytes = 0;
  unpaidWriteBytes = 0;
  readonly #billing: Billing;
  readonly #socket: MeteredSocket;
  readonly #headerBytes: number;
  #readBytes = 0;
  #activeMs: number;
  /** The side whose last acknowledgement may still ride on its next data. */
  #ackDueFrom: 'here' | 'peer' | undefined;

  /** `ip` is the socket's other end, in canonical form. */
  constructor(billing: Billing, socket: MeteredSocket, ip: string) {
    this.#billing = billing;
    this.#socket = socket;
    this.#headerBytes = ip.includes(':') ? HEADER_BYTES.ipv6 : HEADER_BYTES.ipv4;
    this.#activeMs = billing.clock.monotonicMs();
    this.addPackets(CONNECTION_PACKETS.out, CONNECTION_PACKETS.in);
  }

  /** Counts what the socket has received since the last call, as one read. */
  readonly read = (): void => this.readUpTo(this.#socket.bytesRead);

  readUpTo(totalBytes: number): void {
    const bytes = totalBytes - this.#readBytes;
    if (bytes <= 0) return;
    this.#readBytes += bytes;
    const packets = Math.ceil(bytes / PAYLOAD_BYTES);
    const ackBytes = this.#ackBytes(packets, 'peer');
    this.unpaidReadBytes += this.#spend(ackBytes, bytes + packets * this.#headerBytes);
  }

  wrote(bytes: number): void {
    const packets = Math.ceil(bytes / PAYLOAD_BYTES);
    this.add(packets * this.#headerBytes, this.#ackBytes(packets, 'here'));
  }

  /** Counts bytes that nobody else does, such as those of a handshake. */
  add(outputBytes: number, inputBytes = 0): void {
    this.unpaidWriteBytes += this.#spend(outputBytes, inputBytes);
  }

  /** Counts the headers of packets that no read or write shows. */
  addPackets(sent: number, received: number): void {
    this.add(sent * this.#headerBytes, received * this.#headerBytes);
  }

  get unpaidBytes(): number {
    return this.unpaidReadBytes + this.unpaidWriteBytes;
  }

  takeUnpaid(): number {
    const bytes = this.unpaidBytes;
    this.unpaidReadBytes = this.unpaidWriteBytes = 0;
    return bytes;
  }

  closed(): void {
    this.read();
    this.#catchUp(undefined);
  }

  /** Every second packet is acknowledged. The last acknowledgement is counted later, unless it rides free. */
  #ackBytes(packets: number, sender: 'here' | 'peer'): number {
    const acks = Math.ceil(packets / 2);
    if (packets >= BULK_PACKETS) return acks * this.#headerBytes;
    this.#catchUp(sender);
    this.#ackDueFrom = sender === 'here' ? 'peer' : 'here';
    return (acks - 1) * this.#headerBytes;
  }

  /** Counts the acknowledgement and the keepalives that have gone since the last data. `sender` has data now, if either side has. */
  #catchUp(sender: 'here' | 'peer' | undefined): void {
    const nowMs = this.#billing.clock.monotonicMs();
    const quietMs = nowMs - this.#activeMs;
    const due =
      this.#ackDueFrom === sender && quietMs <= DELAYED_ACK_MS ? undefined : this.#ackDueFrom;
    this.#activeMs = nowMs;
    this.#ackDueFrom = undefined;
    if (due === 'here') this.unpaidReadBytes += this.#spend(this.#headerBytes, 0);
    if (due === 'peer') this.add(0, this.#headerBytes);
    if (quietMs < KEEPALIVE_MS || !this.hasKeepalive) return;
    const probeBytes = Math.floor(quietMs / KEEPALIVE_MS) * this.#headerBytes;
    this.add(probeBytes, probeBytes);
  }

  #spend(outputBytes: number, inputBytes: number): number {
    const bytes = this.#billing.countsInput ? outputBytes + inputBytes : outputBytes;
    if (bytes > 0) this.#billing.spend(bytes);
    return bytes;
  }
}
