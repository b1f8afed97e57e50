import { connect } from 'node:net';
import { FrameReader } from './frame-reader.js';
import type { Endpoint } from '../base/endpoint.js';

export interface ExchangeOptions {
  readonly timeoutMs: number;
  readonly maxReplyBytes: number;
}

/**
 * One connection, one length-prefixed message each way. Resolves to the reply without its prefix,
 * or to undefined where the other end took the connection and closed it without a whole reply.
 */
export function exchange(
  to: Endpoint,
  packet: Buffer,
  { timeoutMs, maxReplyBytes }: ExchangeOptions,
): Promise<Buffer | undefined> {
  return new Promise((resolve, reject) => {
    const reader = new FrameReader();
    const socket = connect({ ...to, noDelay: true });
    const timeout = setTimeout(() => {
      const what = socket.connecting ? 'no connection' : 'connected, but no answer';
      socket.destroy(new Error(`${what} within ${timeoutMs} ms`));
    }, timeoutMs);
    socket.on('data', (chunk: Buffer) => {
      reader.push(chunk);
      if (reader.claimedBytes > maxReplyBytes) {
        socket.destroy(new Error('the answer is too long, or in another protocol'));
      } else if (reader.hasFrame) {
        resolve(reader.takeFrame());
        socket.destroy();
      }
    });
    socket.on('error', (error: NodeJS.ErrnoException) => {
      if (error.code !== 'ECONNRESET' && error.code !== 'EPIPE') reject(error);
    });
    socket.on('close', () => {
      clearTimeout(timeout);
      resolve(undefined);
    });
    socket.write(packet);
  });
}
