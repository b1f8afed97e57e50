// What the handshakes of streams and channels share: length-prefixed frames, read one at a time.
import type { Duplex } from 'node:stream';
import type { Clock } from '../util/clock.js';
import { ByteReader, sized } from '../wire/bytes.js';
import { PREFIX_BYTES } from '../wire/frame.js';
import { WireError, tryDecode } from '../wire/rules.js';
import { ProtocolError, StreamError, timeoutError } from './errors.js';

/** A relay holds a call for up to 10 s, while its host reserves again. */
export const HANDSHAKE_MS = 15_000;
const MAX_FRAME_BYTES = 16 * 1024;

/** Reads exactly `count` bytes, and leaves the rest in the socket. Resolves to undefined if it ends first. */
export async function readExactly(socket: Duplex, count: number): Promise<Buffer | undefined> {
  let wake = (): void => undefined;
  const changed = (): void => wake();
  socket.on('readable', changed).on('end', changed).on('close', changed);
  try {
    for (;;) {
      const bytes = socket.read(count) as Buffer | null;
      if (bytes) return bytes.length === count ? bytes : undefined;
      if (socket.readableEnded || socket.destroyed) return undefined;
      await new Promise<void>((resolve) => (wake = resolve));
    }
  } finally {
    socket.off('readable', changed).off('end', changed).off('close', changed);
  }
}

export async function readFrame(socket: Duplex): Promise<Buffer> {
  const length = (await readExactly(socket, PREFIX_BYTES))?.readUInt32BE();
  if (length === 0 || (length ?? 0) > MAX_FRAME_BYTES) {
    throw new ProtocolError('the other end speaks another protocol, which needs { raw: true }');
  }
  const frame = length && (await readExactly(socket, length));
  if (!frame) throw new StreamError('closed', { cause: socket.errored });
  return frame;
}

/** A frame of three length-prefixed fields is the only opening that a Java host survives. */
export const encodeOpening = (
  fields: readonly [Buffer, Buffer, Buffer],
  padding: Buffer = Buffer.alloc(0),
): Buffer => sized(Buffer.concat([...fields.map(sized), padding]));

/** As in Java, bytes after the third field are ignored. */
export function decodeOpening(frame: Buffer): [Buffer, Buffer, Buffer] | undefined {
  const reader = new ByteReader(frame);
  const fields = tryDecode((): [Buffer, Buffer, Buffer] => [
    reader.sized(),
    reader.sized(),
    reader.sized(),
  ]);
  return fields instanceof WireError ? undefined : fields;
}

/** Destroys the socket if `work` fails, or takes longer than `limitMs`. */
export async function handshake<T>(
  clock: Clock,
  socket: Duplex,
  work: () => Promise<T>,
  limitMs = HANDSHAKE_MS,
): Promise<T> {
  let timeout: Error | undefined;
  const timer = clock.after(limitMs, () => {
    timeout = timeoutError(limitMs);
    socket.destroy();
  });
  try {
    return await work();
  } catch (error) {
    socket.destroy();
    throw timeout ?? error;
  } finally {
    timer.cancel();
  }
}
