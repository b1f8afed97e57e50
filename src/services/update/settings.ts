import { RESTART, setting, type Rule } from '../../settings/schema.js';
import * as units from '../../settings/units.js';
import * as as from '../../settings/values.js';
import type { ServiceSettings } from '../service.js';

export const SETTINGS = {
  update_channel: setting(as.text, '', RESTART),
  update_feed_base_url: setting(as.text, '', RESTART),
  update_check_interval_seconds: setting(units.seconds(0), 3600, RESTART),
  update_release_public_key: setting(as.text, '', RESTART),
};

export type Settings = ServiceSettings<typeof SETTINGS>;

type All = Settings & { readonly tracker_endpoints?: readonly string[] };

const withChannel = (key: string, expected: string, holds: (s: All) => boolean): Rule<All> => ({
  keys: [key, 'update_channel'],
  broken: (s) => s.update_channel !== '' && !holds(s),
  problem: `must be ${expected} when update_channel is set`,
});
const hasHttpsFeed = ({ update_feed_base_url: url }: All) =>
  URL.canParse(url) && new URL(url).protocol === 'https:';
const hasInterval = (s: All) => s.update_check_interval_seconds > 0;
const hasKey = (s: All) => /^[0-9a-f]{64}$/i.test(s.update_release_public_key);

export const RULES: Rule<Settings>[] = [
  // An update drains the daemon, and only trackers can tell it where to send its peers.
  withChannel('tracker_endpoints', 'given', (s) => Boolean(s.tracker_endpoints?.length)),
  withChannel('update_feed_base_url', 'an https:// URL', hasHttpsFeed),
  withChannel('update_check_interval_seconds', '1 or more', hasInterval),
  withChannel('update_release_public_key', '64 hex digits', hasKey),
  {
    keys: ['update_channel'],
    broken: (s) => !/^[\w.-]*$/.test(s.update_channel),
    problem: 'must hold only letters, digits, ".", "-" and "_"',
  },
];
