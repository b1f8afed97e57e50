import type { Problem, ServiceStatus } from '../status.js';

export const SHARED_ROUTE = 'Another member has this pool_route, so calls between them fail';

interface PoolState {
  /** Why the store is down. It is empty while the store is up, and undefined until that is known. */
  readonly outage: string | undefined;
  readonly fault: string;
  readonly isReady: boolean;
  /** Of the members in view, this one first. */
  readonly routes: readonly string[];
}

export function poolStatus({ outage, fault, isReady, routes }: PoolState): ServiceStatus {
  const problems: Problem[] = [];
  if (outage !== '') {
    const text = `The store is down, so this member serves alone: ${outage ?? 'connecting'}`;
    problems.push({ code: 'store-down', text });
  } else if (fault) {
    problems.push({ code: 'store-full', text: `${fault}. See the log.` });
  }
  if (routes.includes(routes[0] ?? '', 1))
    problems.push({ code: 'shared-route', text: `${SHARED_ROUTE}.` });
  const text = `Members in view: ${routes.length}${isReady ? '' : '; copying the directory'}`;
  return { title: 'Pool', rows: problems.length > 0 ? [] : [{ text }], problems };
}
