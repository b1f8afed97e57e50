// What must hold between settings.
import { isWildcard } from '../base/address.js';
import { requireEndpoint } from '../base/endpoint.js';
import type { Key, Settings } from './table.js';

export interface Rule {
  /** The setting to change, then the others that the rule reads. */
  readonly keys: readonly [Key, ...Key[]];
  readonly broken: (settings: Settings) => boolean;
  readonly problem: string;
}

const withChannel = (key: Key, broken: Rule['broken'], expected: string): Rule => ({
  keys: [key, 'update_channel'],
  broken: (s) => s.update_channel !== '' && broken(s),
  problem: `must be ${expected} when update_channel is set`,
});

const POOL_KEYS = ['pool_url', 'pool_secret_hex', 'pool_route'] as const;

export const RULES: readonly Rule[] = [
  ...POOL_KEYS.map((key): Rule => ({
    keys: [key, ...POOL_KEYS.filter((other) => other !== key)],
    broken: (s) => s[key] === '' && POOL_KEYS.some((other) => s[other] !== ''),
    problem: 'must be given too: a pool needs all three of its settings',
  })),
  {
    keys: ['registration_ttl_seconds', 'refresh_interval_seconds'],
    broken: (s) => s.registration_ttl_seconds < s.refresh_interval_seconds,
    problem: 'must not be below refresh_interval_seconds, or records lapse between refreshes',
  },
  {
    keys: ['advertised_routes', 'tracker_endpoints', 'bind_addr'],
    broken: (s) =>
      s.tracker_endpoints.length > 0 &&
      s.advertised_routes.length === 0 &&
      isWildcard(requireEndpoint(s.bind_addr).host),
    problem: 'must name this host, since trackers cannot be given a wildcard bind_addr',
  },
  {
    keys: ['update_channel'],
    broken: (s) => !/^[\w.-]*$/.test(s.update_channel),
    problem: 'must hold only letters, digits, ".", "-" and "_"',
  },
  withChannel('tracker_endpoints', (s) => s.tracker_endpoints.length === 0, 'given'),
  withChannel(
    'update_feed_base_url',
    (s) => URL.parse(s.update_feed_base_url)?.protocol !== 'https:',
    'an https:// URL',
  ),
  withChannel(
    'update_check_interval_seconds',
    (s) => s.update_check_interval_seconds === 0,
    '1 or more',
  ),
  withChannel(
    'update_release_public_key',
    (s) => !/^[0-9a-f]{64}$/i.test(s.update_release_public_key),
    '64 hex digits',
  ),
];
