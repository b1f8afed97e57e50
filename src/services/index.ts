import { admin } from './admin/index.js';
import { monitor } from './monitor/index.js';
import { pool } from './pool/index.js';
import { presence } from './presence/index.js';
import type { ServiceDefinition } from './service.js';
import { telemetry } from './telemetry/index.js';
import { trackers } from './trackers/index.js';
import { update } from './update/index.js';

/** The only list of services. They start in this order, and stop in the reverse. */
export const SERVICES: readonly ServiceDefinition[] = [
  update,
  admin,
  pool,
  presence,
  monitor,
  telemetry,
  trackers,
];
