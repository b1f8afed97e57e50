/**
 * For any socket that may become a leg of a circuit. With a mark of one byte, a paused socket buffers
 * a single read; a higher one would let a peer fill it with thousands of one-byte chunks, each costing
 * hundreds of bytes. It also makes every stalled write end in a `drain` event, which callers rely on.
 */
export const CIRCUIT_SOCKET = { allowHalfOpen: true, noDelay: true, highWaterMark: 1 };

/** After this much silence the kernel probes the peer, and gives up on it about 10 s later. */
export const KEEPALIVE_MS = 30_000;
