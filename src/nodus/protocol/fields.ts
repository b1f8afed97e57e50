// The kinds of field that messages, events, records and bodies share.
import { z } from 'zod';

const MAX_ID_LENGTH = 256;
const MAX_TEXT_LENGTH = 64 * 1024;
/** Well below the 128 levels at which a node's JSON parser gives up. */
const MAX_DEPTH = 64;
/** Bounds that keep a time's year to four digits, even after conversion to UTC and adding 90 days of retention. */
const [FIRST_MS, LAST_MS] = [
  Date.parse('0000-01-01T00:00:00Z'),
  Date.parse('9999-01-01T00:00:00Z'),
];

/** Rejects lone surrogates, which cannot be encoded as UTF-8, so a node could not parse them. */
export const isWellFormed = (value: string): boolean => !/\p{Surrogate}/u.test(value);

/** True if a JSON value can be passed on to a peer without breaking its parser. */
export function isPortable(value: unknown, depth = 0): boolean {
  if (typeof value === 'string') return isWellFormed(value);
  if (typeof value !== 'object' || value === null) return true;
  if (depth === MAX_DEPTH) return false;
  if (Array.isArray(value)) return value.every((item) => isPortable(item, depth + 1));
  return Object.entries(value).every(
    ([key, item]) => isWellFormed(key) && isPortable(item, depth + 1),
  );
}

/** SQLite would cut text at a NUL. */
const storable = (maxLength: number) =>
  z
    .string()
    .max(maxLength)
    .regex(/^[^\0\p{Surrogate}]*$/u, 'must be Unicode text without NUL');

export const shortText = storable(MAX_ID_LENGTH);
export const text = storable(MAX_TEXT_LENGTH);
export const id = storable(MAX_ID_LENGTH).min(1);
/** An id that may be absent, null or empty. */
export const optionalId = storable(MAX_ID_LENGTH).nullish();
export const int = z.int();
export const count = int.min(0);
export const positive = int.min(1);

/** Checks the length first, because zod allocates an issue for every invalid element of a list, however long. */
export const listOf = <T>(element: z.ZodType<T>, maxLength: number) =>
  z
    .custom<unknown[]>(
      (list) => Array.isArray(list) && list.length <= maxLength,
      `must be a list of ${maxLength} at most`,
    )
    .pipe(z.array(element));

export const strings = z.custom<string[]>(
  (list) => Array.isArray(list) && list.every((item) => typeof item === 'string'),
  'must be a list of strings',
);

/** As a URL path segment these ids match another route or are normalised away, so the peer could not be revoked. */
const RESERVED_IDS = ['push-token', 'web-push', '.', '..'];

export const peerId = z
  .string()
  .regex(/^[!-~]{1,128}$/, 'must be 1 to 128 visible ASCII characters')
  .refine((value) => !value.startsWith('relay:'), 'must not start with "relay:"')
  .refine((value) => !RESERVED_IDS.includes(value), 'is reserved');

export const email = text.trim().toLowerCase().max(254);

export const hex32 = z
  .string()
  .regex(/^[0-9a-f]{64}$/i, 'must be 32 bytes in hex')
  .toLowerCase();
export const base64Key = z.string().regex(/^[A-Za-z0-9+/]{43}=$/, 'must be 32 bytes in base64');

/** RFC 3339 text, which becomes Unix milliseconds. */
export const time = z
  .string()
  .toUpperCase()
  .pipe(z.iso.datetime({ offset: true }))
  .transform((value) => Date.parse(value))
  .refine((ms) => ms >= FIRST_MS && ms < LAST_MS, 'must be a time before the year 9999');
/** Becomes undefined if it is absent or unreadable. */
export const timeIfReadable = time.optional().catch(undefined);

export const formatTime = (ms: number): string => new Date(ms).toISOString();
export const timeOrNull = (ms: number | null): string | null =>
  ms === null ? null : formatTime(ms);

export const entityType = z.enum(['file', 'folder']);
export type EntityType = z.infer<typeof entityType>;
export const entity = z.object({ entity_type: entityType, entity_id: id });
export type Entity = Readonly<z.infer<typeof entity>>;

export const conflictStatus = z.enum(['none', 'flagged', 'resolved']);
export const recipientKind = z.enum(['device', 'node', 'recovery']);

export const shard = z.object({ file_id: id, version_number: positive, shard_index: count });
export type Shard = z.infer<typeof shard>;

/** Names the first bad field. It never quotes the value, which may be a secret. */
export function describe({ issues: [issue] }: z.ZodError): string {
  return [issue?.path.join('.'), issue?.message].filter(Boolean).join(': ');
}
