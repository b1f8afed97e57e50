import type { ByteCeiling, Holding } from '../net/byte-ceiling.js';
import { payerAt } from '../net/connection-limiter.js';
import type { ShareKey } from '../net/shares.js';
import type { Conn } from '../net/transport/conn.js';
import type { RequestContext } from './requests.js';

const KIB = 1024;
/**
 * Node's buffers for a TLS connection grow to fit its largest read and write, and stay. An idle one was
 * measured at 39 KiB, one after bulk at 128 KiB, and one in the largest unfinished handshake at 276 KiB.
 */
const TLS_BYTES = { least: 40 * KIB, most: 288 * KIB };
/** Holdings are rounded down to this, so that most reads change nothing. */
const STEP_BYTES = 4 * KIB;
/** More than the handshakes and a request that needs no answer. */
const UNANSWERED_BYTES = 16 * KIB;
/** A reverse proxy's TLS cannot be seen, but is on the bill: a handshake with a usual chain, and each record. */
const PROXY_TLS_BYTES = { out: 4000, in: 1000, record: 22 };

export const shareOf = ({ remote }: Conn): ShareKey => payerAt(remote.host).share;

/** Charges one peer for what TLS and the WebSocket add to its connection: memory, and bytes sent. */
export class LayerCosts {
  /** The TCP connection, and then the WebSocket on it. */
  conn: Conn;
  readonly #context: RequestContext;
  readonly #memory: ByteCeiling;
  readonly #isTls: boolean;
  #holding: Holding;
  #payloadBytes = 0;
  #chargedBytes = 0;
  #socketBytes = 0;
  /** The most that the socket has read and written between two updates. */
  #burstBytes = 0;
  #isClosed = false;

  constructor(context: RequestContext, memory: ByteCeiling, tcp: Conn, isTls: boolean) {
    this.conn = tcp;
    this.#context = context;
    this.#memory = memory;
    this.#isTls = isTls;
    this.#holding = this.#newHolding();
    // This must run before the meter's own listener, which charges the peer for the last time.
    tcp.stream.prependOnceListener('close', () => {
      this.#isClosed = true;
      this.update(0, this.#payloadBytes);
      const isUnanswered = this.#payloadBytes === 0 && tcp.socket.bytesRead > UNANSWERED_BYTES;
      if (this.conn === tcp || isUnanswered) context.quotas.wastedUpgrade(this.#holding.share);
    });
    // A handshake's reads cannot be seen, so it counts as the worst.
    if (isTls) memory.set(this.#holding, TLS_BYTES.most);
  }

  /** Behind a reverse proxy, only now is it known who pays. */
  opened(conn: Conn): void {
    this.#memory.set(this.#holding, 0);
    this.conn = conn;
    // The `end` message and the close frame each take a packet, both ways.
    conn.meter?.addPackets(2, 2);
    if (this.#isBehindProxy) conn.meter?.add(PROXY_TLS_BYTES.out, PROXY_TLS_BYTES.in);
    this.#holding = this.#newHolding();
    this.update(0, 0);
  }

  /** `payloadBytes` is all that the connection's owner has written, and has been charged for already. */
  update(messageBytes: number, payloadBytes: number): void {
    const { bytesRead, bytesWritten } = this.conn.socket;
    const addedBytes = bytesWritten - payloadBytes - this.#chargedBytes;
    const { meter } = this.conn;
    meter?.read();
    if (addedBytes > 0) {
      this.#chargedBytes += addedBytes;
      meter?.add(addedBytes);
      // Framing shares the packets of its payload, and a handshake or a ping has its own.
      if (payloadBytes === this.#payloadBytes) meter?.wrote(addedBytes);
    }
    if (this.#isBehindProxy && payloadBytes > this.#payloadBytes)
      meter?.add(PROXY_TLS_BYTES.record, PROXY_TLS_BYTES.record);
    this.#payloadBytes = payloadBytes;
    this.#burstBytes = Math.max(this.#burstBytes, bytesRead + bytesWritten - this.#socketBytes);
    this.#socketBytes = bytesRead + bytesWritten;
    const grownBytes = Math.min(TLS_BYTES.most, TLS_BYTES.least + 2 * this.#burstBytes);
    const heldBytes = this.#isClosed ? 0 : messageBytes + (this.#isTls ? grownBytes : 0);
    this.#memory.set(this.#holding, heldBytes - (heldBytes % STEP_BYTES));
  }

  get #isBehindProxy(): boolean {
    return this.conn.remote.port === 0 && !this.#isTls;
  }

  #newHolding(): Holding {
    const drop = (): void => {
      this.#isClosed = true;
      this.#context.activity.displaced('buffers');
      this.#context.activity.refused('buffer-limit', this.conn.remote.host);
      this.conn.reset();
    };
    return { share: shareOf(this.conn), bytes: 0, drop };
  }
}
