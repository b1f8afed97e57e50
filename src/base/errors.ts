/** A reason not to start that the operator can act on. It is printed without a stack. */
export class StartError extends Error {
  /** The setting to look at. */
  readonly key: string | undefined;

  constructor(message: string, key?: string) {
    super(message);
    this.key = key;
  }
}

export function messageOf(error: unknown): string {
  // A connect that tried several addresses fails with an empty message of its own.
  if (error instanceof AggregateError) return error.errors.map(messageOf).join('; ');
  return error instanceof Error ? error.message : String(error);
}

/** For an `error` event whose consequence is handled by the `close` that follows it. */
export function ignore(): void {}
