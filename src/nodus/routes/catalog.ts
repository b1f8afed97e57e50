import type { Context } from '../context.js';
import { loggedIn, type Handler, type Routes } from '../http/route.js';
import { HttpError } from '../protocol/errors.js';
import { formatTime } from '../protocol/fields.js';
import type { Catalog } from '../store/catalogs.js';
import { fileOf, folderOf } from '../store/items.js';
import * as views from './views.js';

const [DEFAULT_ACTIVITIES, MAX_ACTIVITIES] = [200, 500];

/** Streams a view. If a rebuild replaces the catalog meanwhile, the response is aborted so it cannot look complete. */
const streamed = (
  view: (catalog: Catalog, context: Context, query: URLSearchParams) => object,
): Handler =>
  loggedIn(async ({ context, accountId, output, query }) => {
    const catalog = context.catalogs.live(accountId);
    await output.streamJson(view(catalog, context, query), () => {
      if (context.catalogs.live(accountId).id !== catalog.id)
        throw new HttpError(503, 'the catalog was rebuilt');
    });
    return undefined;
  });

export const CATALOG_ROUTES: Routes = {
  'GET /files': streamed(views.files),
  'GET /folders': streamed(views.folders),
  'GET /tombstones': streamed(views.tombstones),
  'GET /folder-envelopes': streamed((catalog) => views.keys(catalog, 'folder')),
  'GET /envelopes/summary': streamed(views.keySummary),

  'GET /envelopes/export': streamed((catalog, { clock }) => ({
    account_id: catalog.accountId,
    generated_at: formatTime(clock.wallMs()),
    file_envelopes: views.keys(catalog, 'file'),
    folder_envelopes: views.keys(catalog, 'folder'),
  })),

  'GET /envelopes': streamed((catalog, _context, query) => {
    const [fileId, folderId] = [query.get('file_id'), query.get('folder_id')];
    if (!fileId && !folderId) throw new HttpError(400, 'file_id or folder_id is required');
    const item = catalog.listings.item(fileId ? fileOf(fileId) : folderOf(folderId ?? ''));
    return item ? views.keysOf(catalog, item) : [];
  }),

  'GET /activities': loggedIn(({ context, accountId, query }) => {
    const asked = query.get('limit') ?? '';
    const limit = /^0*[1-9]\d*$/.test(asked)
      ? Math.min(Number(asked), MAX_ACTIVITIES)
      : DEFAULT_ACTIVITIES;
    const entries = context.catalogs.live(accountId).activities.newest(limit);
    return [
      200,
      {
        activities: entries.map((entry) => ({
          ...entry,
          created_at: formatTime(entry.created_at),
        })),
      },
    ];
  }),
};
