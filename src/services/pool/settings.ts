import { parseEndpoint } from '../../net/endpoint.js';
import { RESTART, SECRET, setting, type Rule } from '../../settings/schema.js';
import * as as from '../../settings/values.js';
import type { ServiceSettings } from '../service.js';

const secretHex = as.textAs(
  '32 or more hex digits, as from "openssl rand -hex 32"',
  (value) => /^([0-9a-f]{2}){16,}$/i.test(value) && value.toLowerCase(),
);

const storeUrl = as.textAs(
  'a redis:// or rediss:// URL with a valid host, and any @ : / ? # or % in its password percent-encoded',
  (value) => {
    try {
      const { protocol, hostname, pathname, username, password, href } = new URL(value);
      decodeURIComponent(username + password);
      // If the password has an unescaped @ and then ? or #, part of it would be parsed as the host, and logged.
      if (/[?#]/.test(value)) return false;
      const hasHost = parseEndpoint(`${hostname}:1`) !== undefined;
      return /^rediss?:$/.test(protocol) && hasHost && /^(\/\d*)?$/.test(pathname) && href;
    } catch {
      return false;
    }
  },
);

export const SETTINGS = {
  pool_url: setting(as.optional(storeUrl), '', SECRET),
  pool_secret_hex: setting(as.optional(secretHex), '', SECRET),
  pool_route: setting(as.optional(as.route), '', RESTART),
  pool_tls_ca_file: setting(as.text, '', RESTART),
  pool_tls_cert_file: setting(as.text, '', RESTART),
  pool_tls_key_file: setting(as.text, '', RESTART),
};

export type Settings = ServiceSettings<typeof SETTINGS>;

const REQUIRED = ['pool_url', 'pool_secret_hex', 'pool_route'] as const;

const CERTIFICATE = ['pool_tls_cert_file', 'pool_tls_key_file'] as const;

const allOrNone = (keys: readonly (keyof typeof SETTINGS)[], problem: string) =>
  keys.map((key): Rule<Settings> => ({
    keys: [key, ...keys.filter((other) => other !== key)],
    broken: (s) => s[key] === '' && keys.some((other) => s[other] !== ''),
    problem,
  }));

export const RULES: Rule<Settings>[] = [
  ...allOrNone(REQUIRED, 'must be given too: a pool needs all three of its settings'),
  ...allOrNone(CERTIFICATE, 'must be given too: a certificate needs its key'),
  ...(['pool_tls_ca_file', 'pool_tls_cert_file'] as const).map((key): Rule<Settings> => ({
    keys: [key, 'pool_url'],
    broken: (s) => s[key] !== '' && !s.pool_url.startsWith('rediss:'),
    problem: 'needs a rediss:// URL',
  })),
];
