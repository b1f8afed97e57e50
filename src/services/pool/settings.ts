import { RESTART, SECRET, setting, type Rule } from '../../settings/schema.js';
import * as as from '../../settings/values.js';
import type { ServiceSettings } from '../service.js';

const secretHex = as.textAs(
  '32 or more hex digits, as from "openssl rand -hex 32"',
  (value) => /^([0-9a-f]{2}){16,}$/i.test(value) && value.toLowerCase(),
);

const storeUrl = as.textAs(
  'a redis:// or rediss:// URL, with a password percent-encoded',
  (value) => {
    try {
      const { protocol, hostname, pathname, username, password, href } = new URL(value);
      decodeURIComponent(username + password);
      return /^rediss?:$/.test(protocol) && hostname !== '' && /^(\/\d*)?$/.test(pathname) && href;
    } catch {
      return false;
    }
  },
);

export const SETTINGS = {
  pool_url: setting(as.optional(storeUrl), '', SECRET),
  pool_secret_hex: setting(as.optional(secretHex), '', SECRET),
  pool_route: setting(as.optional(as.route), '', RESTART),
};

export type Settings = ServiceSettings<typeof SETTINGS>;

const REQUIRED = ['pool_url', 'pool_secret_hex', 'pool_route'] as const;

export const RULES = REQUIRED.map((key): Rule<Settings> => ({
  keys: [key, ...REQUIRED.filter((other) => other !== key)],
  broken: (s) => s[key] === '' && REQUIRED.some((other) => s[other] !== ''),
  problem: 'must be given too: a pool needs all three of its settings',
}));
