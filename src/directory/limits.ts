/** Read at each use, so a change to the object takes effect at once. */
export interface DirectoryLimits {
  readonly registration_ttl_seconds: number;
  readonly clock_skew_seconds: number;
  readonly discover_page_limit: number;
  readonly max_records_per_namespace: number;
  readonly max_namespaces: number;
  readonly max_records: number;
  readonly allowed_network_ids: readonly string[];
}

export const DAY_MS = 24 * 60 * 60 * 1000;

/** Any record may be this large as it stands in a page. A Java peer's is about 330 bytes. */
const RECORD_ALLOWANCE_BYTES = 448;
/** What all records may take beyond that, together. Without it, full ones would take 800 MiB. */
export const MAX_EXCESS_BYTES = 32 * 1024 * 1024;

export const excessOf = (element = ''): number =>
  Math.max(0, element.length - RECORD_ALLOWANCE_BYTES);
