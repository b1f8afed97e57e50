// The product's own WebSocket client, for tests that speak the wire through it.
import { PassThrough } from 'node:stream';
import { dirname, join } from 'node:path';
import { dialTcp } from '#dist/net/transport/tcp.js';
import { connectTls } from '#dist/net/transport/tls.js';
import { connectWebSocket } from '#dist/net/transport/websocket-client.js';

/** The settings for the certificate that this process trusts. `test/transports.js` makes it. */
export function trustedTls(cert = process.env.NODE_EXTRA_CA_CERTS) {
  return { tls_cert_file: cert, tls_key_file: join(dirname(cert), 'privkey.pem') };
}

const over = (scheme) => ({
  hasHandshake: true,
  /** Like a TCP dial, it gives a connection that is already closed if the daemon hangs up at once. */
  async connect(to, localAddress, preamble) {
    const tcp = await dialTcp(to, { localAddress, timeoutMs: 20_000 }).catch((error) => {
      if (error.code !== 'ECONNRESET') throw error;
    });
    if (!tcp) return new PassThrough().destroy();
    try {
      await preamble?.(tcp.stream);
      const carrier = scheme === 'wss' ? await connectTls(tcp, to) : tcp;
      const conn = await connectWebSocket(carrier, { ...to, transport: scheme, path: '' }, {});
      return Object.assign(conn.stream, { resetAndDestroy: conn.reset });
    } catch (error) {
      if (!['EUPGRADE', 'ETLS'].includes(error.code)) throw error;
      return tcp.stream.destroy();
    }
  },
});

export const WEBSOCKETS = { ws: over('ws'), wss: over('wss') };
