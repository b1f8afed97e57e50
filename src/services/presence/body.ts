import type { IncomingMessage } from 'node:http';

/** This much of an oversized body is read and dropped, so that its sender gets to see the 413. */
const MAX_DISCARDED_BYTES = 1024 * 1024;

/** Resolves to undefined once the body is over `maxBytes`. It never settles if the client leaves. */
export function readBody(request: IncomingMessage, maxBytes: number): Promise<Buffer | undefined> {
  return new Promise((resolve) => {
    const body = Buffer.allocUnsafe(maxBytes);
    let bytes = 0;
    if (Number(request.headers['content-length']) > maxBytes) resolve(undefined);
    request.on('data', (chunk: Buffer) => {
      if (bytes + chunk.length > maxBytes) resolve(undefined);
      else chunk.copy(body, bytes);
      if ((bytes += chunk.length) > MAX_DISCARDED_BYTES) request.socket.destroy();
    });
    request.on('end', () => resolve(body.subarray(0, bytes)));
  });
}
