import { addressOf } from '../net/address.js';
import type { ByteCeiling, Holding } from '../net/byte-ceiling.js';
import { shareKeyOf, type ShareKey } from '../net/shares.js';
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

export const shareOf = ({ remote }: Conn): ShareKey => shareKeyOf(addressOf(remote.host));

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
    tcp.stream.once('close', () => {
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
    this.#holding = this.#newHolding();
    this.update(0, 0);
  }

  /** `payloadBytes` is all that the connection's owner has written, and has been charged for already. */
  update(messageBytes: number, payloadBytes: number): void {
    const { bytesRead, bytesWritten } = this.conn.socket;
    const addedBytes = bytesWritten - payloadBytes - this.#chargedBytes;
    this.#payloadBytes = payloadBytes;
    if (addedBytes > 0) {
      this.#chargedBytes += addedBytes;
      this.#context.replies.chargeOverhead(this.#holding.share, addedBytes);
    }
    this.#burstBytes = Math.max(this.#burstBytes, bytesRead + bytesWritten - this.#socketBytes);
    this.#socketBytes = bytesRead + bytesWritten;
    const grownBytes = Math.min(TLS_BYTES.most, TLS_BYTES.least + 2 * this.#burstBytes);
    const heldBytes = this.#isClosed ? 0 : messageBytes + (this.#isTls ? grownBytes : 0);
    this.#memory.set(this.#holding, heldBytes - (heldBytes % STEP_BYTES));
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
