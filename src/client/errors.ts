/**
 * The service turned a request down. `reason` is its own word for why, such as `no-reservation`,
 * or `closed` where it hung up without giving one.
 */
export class RefusedError extends Error {
  override readonly name = 'RefusedError';
  readonly reason: string;

  constructor(reason: string) {
    super(`the service refused: ${JSON.stringify(reason)}`);
    this.reason = reason;
  }
}

/** The service or a peer sent something that the protocol does not allow, or that does not verify. */
export class ProtocolError extends Error {
  override readonly name = 'ProtocolError';
}

export const timeoutError = (limitMs: number): Error =>
  Object.assign(new Error(`no answer within ${limitMs} ms`), { code: 'ETIMEDOUT' });

const STREAM_FAULTS = {
  'wrong-key': 'the other end does not hold the expected key',
  'no-record': 'there is no record that gives the key of this id',
  'no-address': 'the record has no direct address',
  denied: 'the host does not accept this caller',
  'identity-mismatch': "the host knows this caller's id under another key",
  'unknown-stream': 'the host no longer knows this stream',
  reset: 'the other end abandoned the stream',
  'no-path': 'there is no path to the other end',
  closed: 'the other end hung up during the handshake',
  tampered: 'a message was changed, repeated, reflected or cut short on its way',
};
export type StreamFault = keyof typeof STREAM_FAULTS;

/** A stream or a channel could not be opened, or has failed, for a reason other than the relay's refusal. */
export class StreamError extends Error {
  override readonly name = 'StreamError';
  readonly reason: StreamFault;

  constructor(reason: StreamFault, options?: ErrorOptions) {
    super(STREAM_FAULTS[reason], options);
    this.reason = reason;
  }
}
