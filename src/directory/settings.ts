import { ACCESS, setting, type ValuesOf } from '../settings/schema.js';
import * as units from '../settings/units.js';
import * as as from '../settings/values.js';
import { fitDirectory } from '../util/memory-limit.js';
import { parseUuid } from '../wire/ids.js';

const publicKey = as.textAs(
  'a public key, as 64 hex digits',
  (text) => /^[0-9a-f]{64}$/i.test(text) && text.toLowerCase(),
);

export const DIRECTORY_SETTINGS = {
  registration_ttl_seconds: setting(units.seconds(1), 300),
  clock_skew_seconds: setting(units.seconds(0), 300),
  discover_page_limit: setting(as.count(1), 50),
  max_records_per_namespace: setting(as.count(1), 5000),
  max_namespaces: setting(as.count(1), 10_000),
  max_records: setting(as.count(1), fitDirectory(200_000)),
  allowed_network_ids: setting(as.listOf(as.textAs('a UUID', parseUuid)), [], ACCESS),
  allowed_keys: setting(as.listOf(publicKey), [], ACCESS),
};

export type DirectorySettings = ValuesOf<typeof DIRECTORY_SETTINGS>;
