import type { Logger } from './log.js';

/** Something that needs the operator's attention. It never names a peer. */
export interface Problem {
  readonly code: string;
  /** Distinguishes problems that have the same code. */
  readonly subject?: string;
  /** A fixed phrase, which is also the log's message. */
  readonly text: string;
  readonly cause?: string;
  readonly cure: string;
  /** It is logged as an error, and not as a warning. */
  readonly isError?: true;
}

type Name = Pick<Problem, 'code' | 'subject'>;
const keyOf = ({ code, subject = '' }: Name): string => `${code} ${subject}`;

/** The one list of current problems. The log tells when each begins and ends. */
export class Problems {
  readonly #log: Logger;
  readonly #current = new Map<string, Problem>();

  constructor(log: Logger) {
    this.#log = log;
  }

  all(): Problem[] {
    return [...this.#current.values()];
  }

  /** A problem that is already listed is updated, and logged again only if its text has changed. */
  raise(problem: Problem, logFields?: object): void {
    const { code, text, cause, cure, isError } = problem;
    if (this.#current.get(keyOf(problem))?.text !== text)
      this.#log[isError ? 'error' : 'warn']({ ...logFields, cause, problem: code, cure }, text);
    this.#current.set(keyOf(problem), problem);
  }

  /** Logs `message`, if the problem was listed. */
  clear(problem: Name, message?: string, logFields?: object): void {
    if (this.#current.delete(keyOf(problem)) && message)
      this.#log.info({ ...logFields, problem: problem.code }, message);
  }
}
