import { RESTART, setting, type Rule } from '../../settings/schema.js';
import * as as from '../../settings/values.js';
import type { ServiceSettings } from '../service.js';

export const SETTINGS = {
  update_channel: setting(as.text, '', RESTART),
  update_feed_base_url: setting(as.text, '', RESTART),
  update_check_interval_seconds: setting(as.seconds(0), 3600, RESTART),
  update_release_public_key: setting(as.text, '', RESTART),
};

export type Settings = ServiceSettings<typeof SETTINGS>;

const isHttps = (url: string): boolean => URL.parse(url)?.protocol === 'https:';

function withChannel(key: string, expected: string, holds: (value: string) => boolean): Rule {
  return {
    keys: [key, 'update_channel'],
    broken: (s) => s.update_channel !== '' && !holds(String(s[key])),
    problem: `must be ${expected} when update_channel is set`,
  };
}

export const RULES: Rule<Settings>[] = [
  {
    keys: ['update_channel'],
    broken: (s) => !/^[\w.-]*$/.test(s.update_channel),
    problem: 'must hold only letters, digits, ".", "-" and "_"',
  },
  // An update drains the daemon, and only trackers can tell it where to send its peers.
  withChannel('tracker_endpoints', 'given', (list) => list !== ''),
  withChannel('update_feed_base_url', 'an https:// URL', isHttps),
  withChannel('update_check_interval_seconds', '1 or more', (seconds) => seconds !== '0'),
  withChannel('update_release_public_key', '64 hex digits', (key) => /^[0-9a-f]{64}$/i.test(key)),
];
