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
