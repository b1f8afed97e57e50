/** A reason not to start that the operator can act on. It is printed without a stack. */
export class StartError extends Error {
  /** The setting that the operator should check. */
  readonly key: string | undefined;

  constructor(message: string, key?: string) {
    super(message);
    this.key = key;
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** A listener for `error` events where the `close` event that follows does the handling. */
export function ignore(): void {}
