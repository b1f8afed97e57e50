/** Every way in which a request can end, with its status. All but `ok` are the API's error codes. */
export const STATUS = {
  ok: 200,
  invalid_json: 400,
  invalid_body: 400,
  invalid_id: 400,
  invalid_blob: 400,
  blob_too_large: 400,
  invalid_from: 400,
  invalid_sig: 400,
  invalid_exp: 400,
  exp_too_far: 400,
  expired: 400,
  bad_signature: 400,
  query_not_allowed: 400,
  bad_request: 400,
  denied: 403,
  not_found: 404,
  method_not_allowed: 405,
  timeout: 408,
  owned: 409,
  stale: 409,
  body_too_large: 413,
  rate_limited: 429,
  store_failed: 500,
  read_failed: 500,
} as const;

export type Outcome = keyof typeof STATUS;
export type Fault = Exclude<Outcome, 'ok'>;
export const OUTCOMES = Object.keys(STATUS) as Outcome[];

/** `get` is the lookup by path; `other` is any request that matches no route. */
export type Route = 'post' | 'lookup' | 'get' | 'other';
