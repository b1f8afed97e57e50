import type { Socket } from 'node:net';
import type { Clock } from '../base/clock.js';
import type { Refusal } from '../base/reasons.js';
import { HEADER_BYTES, PREFIX_BYTES, peekHeader } from '../wire/frame.js';
import { readProxyHeader, type ProxyHeader } from '../wire/proxy-header.js';
import { WireError, attempt } from '../wire/rules.js';
import { LEG_KIND } from './ports.js';

export interface Opening {
  readonly clock: Clock;
  readonly timeoutMs: number;
  /** Other members of a pool may share the balancer's range. They prove themselves with no header. */
  readonly expectsLegs: boolean;
  opened(ends: ProxyHeader['ends'], rest: Buffer): void;
  refused(reason: Refusal): void;
}

function read(bytes: Buffer, expectsLegs: boolean): ProxyHeader | undefined {
  // A length prefix starts with a zero, and no PROXY header does.
  if (!expectsLegs || bytes[0] !== 0) return readProxyHeader(bytes);
  if (bytes.length < PREFIX_BYTES + HEADER_BYTES) return undefined;
  return peekHeader(bytes.subarray(PREFIX_BYTES))?.kind === LEG_KIND
    ? { length: 0 }
    : readProxyHeader(bytes);
}

/** Reads the header with which a connection from a load balancer must open. */
export function awaitProxyHeader(socket: Socket, opening: Opening): void {
  let bytes = Buffer.alloc(0);
  const giveUp = (reason: Refusal): void => {
    if (bytes.length > 0) opening.refused(reason);
    socket.destroy();
  };
  const timer = opening.clock.after(opening.timeoutMs, () => giveUp('request-timeout'));
  const onEnd = (): void => giveUp('malformed');
  const stop = (): void => {
    timer.cancel();
    socket.off('data', onData).off('end', onEnd).off('close', stop);
  };
  const onData = (chunk: Buffer): void => {
    bytes = Buffer.concat([bytes, chunk]);
    const header = attempt(() => read(bytes, opening.expectsLegs));
    if (!header) return;
    stop();
    if (header instanceof WireError) giveUp('malformed');
    else opening.opened(header.ends, bytes.subarray(header.length));
  };
  socket.on('data', onData).on('end', onEnd).on('close', stop);
}
