import { RESTART, setting } from '../../settings/schema.js';
import * as as from '../../settings/values.js';
import type { ServiceSettings } from '../service.js';

export const MAX_CONNECTIONS = 2048;

export const SETTINGS = {
  presence_bind_addr: setting(as.optional(as.bindAddress), '', RESTART),
  max_presence_records: setting(as.count(1), 20_000),
  trusted_proxies: setting(as.listOf(as.range), []),
};

export type Settings = ServiceSettings<typeof SETTINGS>;
