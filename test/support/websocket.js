// The product's own WebSocket client, for tests that speak the wire through it.
import { PassThrough } from 'node:stream';
import { dirname, join } from 'node:path';
import { sockets } from '#dist/net/transport/sockets.js';

/** The settings for the certificate that this process trusts. `test/transports.js` makes it. */
export function trustedTls(cert = process.env.NODE_EXTRA_CA_CERTS) {
  return { tls_cert_file: cert, tls_key_file: join(dirname(cert), 'privkey.pem') };
}

const over = (scheme) => ({
  /** Like a TCP dial, it gives a connection that is already closed if the daemon hangs up at once. */
  async connect({ host, port }, localAddress) {
    try {
      const conn = await sockets.dial(`${scheme}://${host}:${port}`, {
        localAddress,
        timeoutMs: 20_000,
      });
      return Object.assign(conn.stream, { resetAndDestroy: conn.reset });
    } catch (error) {
      if (!['EUPGRADE', 'ETLS'].includes(error.code)) throw error;
      return new PassThrough().destroy();
    }
  },
});

export const WEBSOCKETS = { ws: over('ws'), wss: over('wss') };
