import { connect, type Socket } from 'node:net';
import { ignore } from '../util/errors.js';
import { FrameReader } from '../wire/frame-reader.js';
import { requireEndpoint } from './endpoint.js';

export interface ExchangeOptions {
  readonly timeoutMs: number;
  readonly maxReplyBytes: number;
}

/** Connects, sends one packet, and resolves to the reply without its length prefix. */
export async function exchange(route: string, packet: Buffer, options: ExchangeOptions) {
  const socket = connect({ ...requireEndpoint(route), noDelay: true });
  const { reply } = await request(socket, packet, options);
  socket.destroy();
  return reply;
}

/** Sends one packet and reads one reply. It leaves the socket paused, or destroys it on a failure. */
export function request(socket: Socket, packet: Buffer, options: ExchangeOptions) {
  return new Promise<{ reply: Buffer; rest: Buffer }>((resolve, reject) => {
    const reader = new FrameReader();
    const fail = (message: string): void => void socket.destroy(new Error(message));
    const timeout = setTimeout(() => {
      const what = socket.connecting ? 'no connection' : 'connected, but no answer';
      fail(`${what} within ${options.timeoutMs} ms`);
    }, options.timeoutMs);
    const onEnd = (): void => fail('closed without an answer');
    const onError = (error: NodeJS.ErrnoException): void => {
      clearTimeout(timeout);
      const wasReset = error.code === 'ECONNRESET' || error.code === 'EPIPE';
      reject(wasReset ? new Error('closed without an answer') : error);
    };
    const onData = (chunk: Buffer): void => {
      reader.push(chunk);
      if (reader.claimedBytes > options.maxReplyBytes) {
        fail('the answer is too long, or in another protocol');
      } else if (reader.hasFrame) {
        clearTimeout(timeout);
        socket
          .pause()
          .off('data', onData)
          .off('end', onEnd)
          .off('error', onError)
          .on('error', ignore);
        resolve({ reply: reader.takeFrame(), rest: reader.takeRest() });
      }
    };
    socket.on('data', onData).on('end', onEnd).on('error', onError).write(packet);
  });
}
