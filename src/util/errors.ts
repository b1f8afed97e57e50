/** A reason not to start that the operator can act on. It is printed without a stack. */
export class StartError extends Error {
  /** The setting that the operator should check. */
  readonly key: string | undefined;

  constructor(message: string, key?: string) {
    super(message);
    this.key = key;
  }
}

/** Node throws this wherever it resolves a relative path, once the working folder is deleted. */
export function isLostWorkingDir(error: unknown): boolean {
  const { code, syscall } = (error ?? {}) as NodeJS.ErrnoException;
  return code === 'ENOENT' && syscall === 'uv_cwd';
}

export function messageOf(error: unknown): string {
  if (isLostWorkingDir(error)) return 'the working folder has been deleted: change to another';
  return error instanceof Error ? error.message : String(error);
}

/** A listener for `error` events where the `close` event that follows does the handling. */
export function ignore(): void {}
