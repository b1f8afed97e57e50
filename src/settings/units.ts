// Parsers for sizes, rates and durations with units. Ambiguous input is refused.
import { InvalidValue, count, wholeNumber, type Parser } from './values.js';

const QUANTITY = /^\+?(\d+(?:_\d+)*(?:\.\d+)?)\s*([a-z][a-z/]*)$/i;
const SIZE_PREFIXES = ['', 'k', 'm', 'g', 't', 'p'];
const UNIT_SECONDS: readonly (readonly [RegExp, number])[] = [
  [/^(s|secs?|seconds?)$/i, 1],
  [/^(m|mins?|minutes?)$/i, 60],
  [/^(h|hrs?|hours?)$/i, 3600],
  [/^(d|days?)$/i, 86_400],
];

function refuse(cause: string): never {
  throw new InvalidValue(cause);
}

/** Makes a parser that takes a plain number, or one with a unit, which `convert` applies. */
function withUnit(
  plain: Parser<number>,
  example: string,
  convert: (amount: number, unit: string) => number,
): Parser<number> {
  return (raw) => {
    if (typeof raw !== 'string' || /^\s*\+?[\d_]+\s*$/.test(raw)) return plain(raw);
    if (/\d,\d/.test(raw))
      refuse('has a comma, which could mark thousands or a fraction: write 1500 or 1.5');
    const [, digits, unit] = QUANTITY.exec(raw.trim()) ?? [];
    if (!digits || !unit)
      refuse(`must be a whole number, or a number and a unit, as in ${example}`);
    if (/^[1-9]\d{0,2}\.\d{3}$/.test(digits))
      refuse(
        'has a point that could mark thousands or a fraction: leave it out, or add a 0 at the end',
      );
    return plain(BigInt(Math.min(convert(Number(digits.replaceAll('_', '')), unit), 2 ** 64)));
  };
}

function toBytes(amount: number, unit: string): number {
  if (/bit|bps/i.test(unit))
    refuse('must be written in bytes, as in "12.5MB"; if it is in bits, divide by 8');
  if (/^[kmgtp]$/i.test(unit))
    refuse(
      `has a unit that could be decimal or binary: write ${unit.toUpperCase()}B or ${unit.toUpperCase()}iB`,
    );
  const match = /^(?:([kmgtp])(i?))?b$/.exec(unit.toLowerCase());
  if (!match) refuse('has an unknown unit: use B, kB, MB, GB or TB, or KiB, MiB, GiB or TiB');
  const [, prefix = '', binary] = match;
  const bytes = amount * (binary ? 1024 : 1000) ** SIZE_PREFIXES.indexOf(prefix);
  // A fraction of a byte could round to 0, which means no limit.
  return bytes > 0 && bytes < 1 ? refuse('is less than one byte') : Math.round(bytes);
}

export const bytes = (least: number, most?: number): Parser<number> =>
  withUnit(count(least, most), '"400GB" or "64 MiB"', toBytes);

export const bytesPerSecond = withUnit(count(0), '"10MB" or "10MB/s"', (amount, written) => {
  const unit = written.replace(/\/s$/i, '');
  if (unit.endsWith('b'))
    refuse('has a small b, which could mean bits: write bytes with a capital B, as in "12.5MB"');
  return toBytes(amount, unit);
});

/** This keeps a duration exact after it is turned into milliseconds and added to a date. */
const MAX_SECONDS = 10 ** 12;

export const seconds = (least: number): Parser<number> =>
  withUnit(wholeNumber(MAX_SECONDS)(least), '"90s", "10m" or "2h"', (amount, unit) => {
    const [, factor] = UNIT_SECONDS.find(([name]) => name.test(unit)) ?? [];
    if (!factor) refuse('has an unknown unit: use s, m, h or d');
    const total = Number((amount * factor).toPrecision(12));
    return total % 1 > 0 ? refuse('must come to a whole number of seconds') : total;
  });
