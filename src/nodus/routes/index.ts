import type { Routes } from '../http/route.js';
import { ACCOUNT_ROUTES } from './accounts.js';
import { CATALOG_ROUTES } from './catalog.js';
import { CHANGE_ROUTES } from './changes.js';
import { DOWNLOAD_ROUTES } from './download.js';
import { HEALTH_ROUTES } from './health.js';
import { PAIRING_ROUTES } from './pairing.js';
import { PEER_ROUTES } from './peers.js';
import { PUSH_ROUTES } from './push.js';
import { UPLOAD_ROUTES } from './upload.js';

export const ROUTES: Routes = {
  ...HEALTH_ROUTES,
  ...ACCOUNT_ROUTES,
  ...PEER_ROUTES,
  ...PUSH_ROUTES,
  ...PAIRING_ROUTES,
  ...UPLOAD_ROUTES,
  ...DOWNLOAD_ROUTES,
  ...CATALOG_ROUTES,
  ...CHANGE_ROUTES,
};
