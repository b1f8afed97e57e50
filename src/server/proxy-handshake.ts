import type { Socket } from 'node:net';
import type { Clock } from '../util/clock.js';
import type { Refusal } from '../wire/reasons.js';
import { HEADER_BYTES, PREFIX_BYTES, peekHeader } from '../wire/frame.js';
import { readProxyHeader, type ProxyHeader } from '../net/proxy-header.js';
import { WireError, tryDecode } from '../wire/rules.js';
import type { KindHandler } from './requests.js';

const MAX_PROOF_BYTES = 1024;

export interface ProxyHandshake {
  readonly clock: Clock;
  readonly timeoutMs: number;
  /** Frames of these kinds need no header. Their senders may share the balancer's address range. */
  readonly exemptKinds: ReadonlyMap<number, Pick<KindHandler, 'isAuthentic'>>;
  /** If set, such a frame is exempt only once all of it has arrived, and is authentic. */
  readonly needsProof: boolean;
  /** An exempt frame is reported as a header of length 0. */
  opened(header: ProxyHeader, rest: Buffer): void;
  refused(reason: Refusal): void;
}

function read(bytes: Buffer, { exemptKinds, needsProof }: ProxyHandshake): ProxyHeader | undefined {
  // A length prefix starts with a zero, and no PROXY header does.
  if (exemptKinds.size === 0 || bytes[0] !== 0) return readProxyHeader(bytes);
  if (bytes.length < PREFIX_BYTES + HEADER_BYTES) return undefined;
  const header = peekHeader(bytes.subarray(PREFIX_BYTES));
  const handler = header && exemptKinds.get(header.kind);
  if (!handler) return readProxyHeader(bytes);
  if (!needsProof) return { length: 0 };
  const end = PREFIX_BYTES + bytes.readUInt32BE();
  if (end > MAX_PROOF_BYTES) return readProxyHeader(bytes);
  if (bytes.length < end) return undefined;
  const isAuthentic = handler.isAuthentic(bytes.subarray(PREFIX_BYTES, end));
  return isAuthentic ? { length: 0 } : readProxyHeader(bytes);
}

/** Reads the header with which a connection from a load balancer must open. */
export function awaitProxyHeader(socket: Socket, handshake: ProxyHandshake): void {
  let bytes = Buffer.alloc(0);
  const giveUp = (reason: Refusal): void => {
    if (bytes.length > 0) handshake.refused(reason);
    socket.destroy();
  };
  const timer = handshake.clock.after(handshake.timeoutMs, () => giveUp('request-timeout'));
  const onEnd = (): void => giveUp('malformed');
  const stop = (): void => {
    timer.cancel();
    socket.off('data', onData).off('end', onEnd).off('close', stop);
  };
  const onData = (chunk: Buffer): void => {
    bytes = Buffer.concat([bytes, chunk]);
    const header = tryDecode(() => read(bytes, handshake));
    if (!header) return;
    stop();
    if (header instanceof WireError) giveUp('malformed');
    else handshake.opened(header, bytes.subarray(header.length));
  };
  socket.on('data', onData).on('end', onEnd).on('close', stop);
}
