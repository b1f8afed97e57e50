import { FrameReader } from '../../wire/frame-reader.js';
import type { Conn, DialOptions } from './conn.js';
import { sockets } from './sockets.js';

export interface ExchangeOptions extends DialOptions {
  readonly maxReplyBytes: number;
}

/** Connects, sends one packet, and resolves to the reply without its length prefix. */
export async function exchange(route: string, packet: Buffer, options: ExchangeOptions) {
  const { conn, reply } = await request(route, packet, options);
  conn.stream.destroy();
  return reply;
}

/** Like `exchange`, but leaves the connection open and paused. `rest` is what was read after the reply. */
export async function request(route: string, packet: Buffer, options: ExchangeOptions) {
  const { maxReplyBytes, ...dialOptions } = options;
  const endMs = performance.now() + options.timeoutMs;
  const conn = await sockets.dial(route, dialOptions);
  const { stream } = conn;
  return new Promise<{ conn: Conn; reply: Buffer; rest: Buffer }>((resolve, reject) => {
    const reader = new FrameReader();
    const fail = (message: string): void => void stream.destroy(new Error(message));
    const timeout = setTimeout(
      () => fail(`connected, but no answer within ${options.timeoutMs} ms`),
      Math.max(1, endMs - performance.now()),
    );
    const onEnd = (): void => fail('closed without an answer');
    const onError = (error: NodeJS.ErrnoException): void => {
      clearTimeout(timeout);
      const wasReset = error.code === 'ECONNRESET' || error.code === 'EPIPE';
      reject(wasReset ? new Error('closed without an answer') : error);
    };
    const onData = (chunk: Buffer): void => {
      reader.push(chunk);
      if (reader.claimedBytes > maxReplyBytes) {
        fail('the answer is too long, or in another protocol');
      } else if (reader.hasFrame) {
        clearTimeout(timeout);
        stream.pause().off('data', onData).off('end', onEnd).off('error', onError);
        resolve({ conn, reply: reader.takeFrame(), rest: reader.takeRest() });
      }
    };
    stream.on('data', onData).on('end', onEnd).on('error', onError).write(packet);
  });
}
