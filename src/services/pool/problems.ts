import type { Problem } from '../../util/problems.js';

export const STORE_DOWN: Problem = {
  code: 'store-down',
  text: "the pool's store is down: serving alone",
  cure: 'Check the store and pool_url. The member keeps trying.',
};

export const SHARED_ROUTE: Problem = {
  code: 'shared-route',
  text: 'another member has this pool_route, so calls between them fail',
  cure: 'Give each member its own pool_route, and restart it.',
};

export const STORE_FAULT: Problem = {
  code: 'store-full',
  text: "the pool's store does not keep what it is given",
  cure: "Raise the store's maxmemory, and check its ACL.",
};
