/** For Node itself, state files, trackers, name look-ups and the monitor's clients. */
const SPARE_DESCRIPTORS = 96;

interface Report {
  readonly userLimits?: { readonly open_files: { readonly soft: number | string } };
}

/** How many descriptors are left for peers. Node has already raised its limit as far as it may. */
export function descriptorsForPeers(): number {
  const limit = (process.report.getReport() as Report).userLimits?.open_files.soft;
  return typeof limit === 'number' ? Math.max(limit - SPARE_DESCRIPTORS, limit >> 2) : Infinity;
}
