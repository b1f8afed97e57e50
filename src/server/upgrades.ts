// Takes a connection that opens with TLS or HTTP through its handshakes, to a WebSocket.
import { ByteCeiling } from '../net/byte-ceiling.js';
import { inRanges } from '../net/ranges.js';
import type { Conn } from '../net/transport/conn.js';
import { TLS_FIRST_BYTE } from '../net/transport/first-byte.js';
import type { KeyPair } from '../net/transport/key-pair.js';
import type { TlsAcceptor } from '../net/transport/tls.js';
import { fitBytes } from '../util/memory-limit.js';
import type { Refusal } from '../wire/reasons.js';
import { LayerCosts, shareOf } from './layer-costs.js';
import type { RequestContext } from './requests.js';

/** The limit on what TLS and unfinished WebSocket messages hold, besides the memory guard's own. */
const MAX_HELD_BYTES = fitBytes(192 * 1024 * 1024);

export class Upgrades {
  /** Without it, TLS is refused. Replacing it affects only new connections. */
  keyPair: KeyPair | undefined;
  readonly #context: RequestContext;
  readonly #memory = new ByteCeiling(MAX_HELD_BYTES);
  #tls: TlsAcceptor | undefined;

  constructor(context: RequestContext) {
    this.#context = context;
  }

  get heldBytes(): number {
    return this.#memory.bytes;
  }

  /**
   * `input` is what has been read from `tcp`. If a handshake fails, the socket closes and `opened` is not
   * called. The caller limits how long they may take.
   */
  start(tcp: Conn, input: Buffer, opened: (conn: Conn) => void): void {
    tcp.stream.pause().unshift(input);
    this.#upgrade(tcp, input[0] === TLS_FIRST_BYTE, opened).catch((error: unknown) => {
      this.#context.activity.failed('upgrade', error);
      tcp.stream.destroy();
    });
  }

  async #upgrade(tcp: Conn, isTls: boolean, opened: (conn: Conn) => void): Promise<void> {
    const { settings, activity } = this.#context;
    const refusal = this.#refusalOf(tcp, isTls);
    if (refusal) {
      activity.refused(refusal, tcp.remote.host);
      tcp.stream.destroy();
      return;
    }
    const { acceptWebSocket } = await import('../net/transport/websocket-server.js');
    const tls = isTls ? await this.#tlsAcceptor() : undefined;
    if (tcp.stream.destroyed) return;
    const costs = new LayerCosts(this.#context, this.#memory, tcp, isTls);
    const accept = (carrier: Conn): void =>
      acceptWebSocket(carrier, {
        proxies: settings.websocket_proxies,
        refused: (reason) => activity.refused(reason, costs.conn.remote.host),
        moved: (heldBytes, payloadBytes) => costs.update(heldBytes, payloadBytes),
        opened(conn) {
          costs.opened(conn);
          opened(conn);
        },
      });
    if (tls) tls.accept(tcp, accept);
    else accept(tcp);
  }

  #refusalOf(tcp: Conn, isTls: boolean): Refusal | undefined {
    const { settings, quotas } = this.#context;
    if (isTls && !this.keyPair) return 'malformed';
    const isProxy = inRanges(settings.websocket_proxies, tcp.remote.host);
    return isProxy || quotas.spendUpgrade(shareOf(tcp), isTls) ? undefined : 'quota';
  }

  async #tlsAcceptor(): Promise<TlsAcceptor> {
    const { TlsAcceptor } = await import('../net/transport/tls.js');
    const pair = this.keyPair;
    if (pair && this.#tls?.pair !== pair) this.#tls = new TlsAcceptor(pair);
    if (!this.#tls) throw new Error('there is no certificate');
    return this.#tls;
  }
}
