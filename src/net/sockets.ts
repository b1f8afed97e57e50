/**
 * Options for any socket that may become a leg of a circuit. With a high-water mark of one byte, a
 * paused socket buffers a single read. A higher mark would let a peer queue thousands of one-byte
 * chunks, at hundreds of bytes each. The low mark also makes every stalled write end in `drain`.
 */
export const CIRCUIT_SOCKET = { allowHalfOpen: true, noDelay: true, highWaterMark: 1 };

/** After this much silence the kernel probes the peer, and gives up on it about 10 s later. */
export const KEEPALIVE_MS = 30_000;
