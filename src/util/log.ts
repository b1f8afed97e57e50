import type { Writable } from 'node:stream';
import { pino, type Logger } from 'pino';
import { ignore } from './errors.js';

export type { Logger };

export const MAX_LOG_BACKLOG_BYTES = 1024 * 1024;

/** Control characters that JSON leaves unescaped, but that a terminal or an editor would act on. */
const UNESCAPED_CONTROLS = /[\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g;
const escaped = (character: string): string =>
  `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;

/** Writes JSON lines to `output`. If that stalls or breaks, lines are dropped and nothing blocks. */
export function createLog(level: string, output: Writable): Logger {
  let dropped = 0;
  const write = (line: string): void => {
    if (output.writableLength > MAX_LOG_BACKLOG_BYTES) dropped++;
    else output.write(line.replace(UNESCAPED_CONTROLS, escaped));
  };
  const log = pino({ level, base: null }, { write });
  output.on('error', ignore).on('drain', () => {
    const lines = dropped;
    dropped = 0;
    if (lines > 0) log.warn({ lines }, 'log lines were dropped while nothing read them');
  });
  return log;
}
