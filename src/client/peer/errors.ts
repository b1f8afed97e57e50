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

/** The service sent something that the protocol does not allow, or that does not verify. */
export class ProtocolError extends Error {
  override readonly name = 'ProtocolError';
}
