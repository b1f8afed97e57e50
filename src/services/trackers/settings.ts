import { isTcpRoute } from '../../net/transport/route.js';
import { isWildcard } from '../../net/address.js';
import { bindEndpoints } from '../../server/settings.js';
import { setting, type Rule } from '../../settings/schema.js';
import * as as from '../../settings/values.js';
import type { ServiceSettings } from '../service.js';

export const SETTINGS = { tracker_endpoints: setting(as.listOf(as.endpoint), []) };

export type Settings = ServiceSettings<typeof SETTINGS>;

export const RULES: Rule<Settings>[] = [
  {
    keys: ['advertised_routes', 'tracker_endpoints', 'bind_addr'],
    broken: (s) =>
      s.tracker_endpoints.length > 0 &&
      !s.advertised_routes.some(isTcpRoute) &&
      bindEndpoints(s).some(({ host }) => isWildcard(host)),
    problem: 'must name this host, since trackers cannot be given a wildcard bind_addr',
  },
];
