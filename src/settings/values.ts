// The kinds of value that a setting can have. Each reads a TOML value or an environment string.
import { isIP } from 'node:net';
import { isWildcard } from '../net/address.js';
import { formatEndpoint, parseEndpoint } from '../net/endpoint.js';
import { parseRange } from '../net/ranges.js';
import { formatRoute, parseRoute } from '../net/transport/route.js';

/** Its message says what was expected. It never quotes the value, which may be a secret. */
export class InvalidValue extends Error {}

export type Parser<T> = (raw: unknown) => T;

function invalid(expected: string): never {
  throw new InvalidValue(`must be ${expected}`);
}

export const text: Parser<string> = (raw) =>
  typeof raw === 'string' ? raw.trim() : invalid('text in quotes');

/** Makes a parser for text. `read` returns the value, or nothing if the text is invalid. */
export const textAs =
  (expected: string, read: (value: string) => string | false | undefined): Parser<string> =>
  (raw) =>
    read(text(raw)) || invalid(expected);

export const optional =
  (parse: Parser<string>): Parser<string> =>
  (raw) =>
    text(raw) && parse(raw);

export const listOf =
  (parse: Parser<string>): Parser<readonly string[]> =>
  (raw) => {
    const items = typeof raw === 'string' ? raw.split(',') : raw;
    if (!Array.isArray(items)) return invalid('a list, as in ["a", "b"]');
    return items.flatMap((item: unknown, index) => {
      try {
        return text(item) ? [parse(item)] : [];
      } catch (error) {
        if (error instanceof InvalidValue) error.message = `entry ${index + 1} ${error.message}`;
        throw error;
      }
    });
  };

/** Values too large to hold exactly act as `ceiling`, which is unlimited in practice. */
export const wholeNumber =
  (ceiling: number) =>
  (least: number, most = Infinity): Parser<number> =>
  (raw) => {
    const digits = ['string', 'number', 'bigint'].includes(typeof raw) ? String(raw).trim() : '';
    const value = /^\+?\d+(_\d+)*$/.test(digits) ? Number(digits.replaceAll('_', '')) : NaN;
    if (value >= least && value <= most) return Math.min(value, ceiling);
    const range = most === Infinity ? `${least} or more` : `from ${least} to ${most}`;
    return invalid(`a whole number in plain digits, ${range}`);
  };

export const count = wholeNumber(Number.MAX_SAFE_INTEGER);

export const oneOf = (choices: readonly string[]): Parser<string> =>
  textAs(`one of ${choices.join(', ')}`, (value) =>
    choices.find((choice) => choice === value.toLowerCase()),
  );

export const logLevel = oneOf(['trace', 'debug', 'info', 'warn', 'error', 'fatal', 'silent']);

export const flag: Parser<boolean> = (raw) => {
  const word = ['string', 'boolean'].includes(typeof raw) ? String(raw).trim().toLowerCase() : '';
  return word === 'true' || (word !== 'false' && invalid('true or false'));
};

export const path = textAs('a path', (value) => value);

export const hex = textAs(
  'an even number of hex digits',
  (value) => /^([0-9a-f]{2})+$/i.test(value) && value.toLowerCase(),
);

export const range = textAs(
  'an IP address or a CIDR range, as in 192.0.2.0/24',
  (value) => parseRange(value) && value,
);

export const bindAddress = textAs(
  'an IP address and a port, as in 0.0.0.0:25601 or [::]:25601',
  (value) => {
    const endpoint = parseEndpoint(value);
    return endpoint && isIP(endpoint.host) !== 0 && formatEndpoint(endpoint);
  },
);

/** A single address stays a string, which is how a config file usually has it. */
export const bindAddresses: Parser<string | readonly string[]> = (raw) => {
  if (typeof raw === 'string' && !raw.includes(',')) return bindAddress(raw);
  const addresses = listOf(bindAddress)(raw);
  return addresses.length > 0 ? addresses : invalid('at least one address');
};

const isDialable = (value: string): boolean => {
  const endpoint = parseEndpoint(value);
  return endpoint !== undefined && endpoint.port !== 0 && !isWildcard(endpoint.host);
};

export const endpoint = textAs(
  'host:port, with a valid name or IP address that is no wildcard, and a port from 1 to 65535',
  (value) => isDialable(value) && value,
);

export const route = textAs(
  'host:port or tcp://host:port, with a valid name or IP address that is no wildcard, and a port from 1 to 65535',
  (value) => isDialable(value) && !/^udp:\/\//i.test(value) && value.replace(/^tcp:/i, 'tcp:'),
);

/** A TCP route, or that of a WebSocket. */
export const anyRoute: Parser<string> = (raw) => {
  const parsed = parseRoute(text(raw));
  const isWebSocket = parsed && parsed.transport !== 'tcp' && isDialable(formatEndpoint(parsed));
  return isWebSocket ? formatRoute(parsed) : route(raw);
};
