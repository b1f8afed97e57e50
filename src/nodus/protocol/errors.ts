import type { z } from 'zod';
import { describe } from './fields.js';

export type ErrorCode =
  | 'validation_error'
  | 'unknown_message_type'
  | 'incompatible_version'
  | 'auth_failed'
  | 'not_found'
  | 'rate_limited'
  | 'internal_error'
  | 'invalid_cursor_map'
  | 'invalid_snapshot_sequence'
  | 'stale_snapshot'
  | 'rebuild_in_progress';

// Refusals are thrown, so that one inside a transaction rolls it back.

/** Refuses a socket message. */
export class MessageError extends Error {
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string) {
    super(message);
    this.code = code;
  }
}

/** Refuses an HTTP request. The message is the body's `error`. */
export class HttpError extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

export function parseMessage<T>(schema: z.ZodType<T>, value: unknown): T {
  const result = schema.safeParse(value);
  if (!result.success) throw new MessageError('validation_error', describe(result.error));
  return result.data;
}

export function parseRequest<T>(schema: z.ZodType<T>, value: unknown): T {
  const result = schema.safeParse(value);
  if (!result.success) throw new HttpError(400, describe(result.error));
  return result.data;
}
