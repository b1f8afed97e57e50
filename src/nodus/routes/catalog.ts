// Reading the catalog.
import type { Context } from '../context.js';
import { loggedIn, type Handler, type Routes } from '../http/route.js';
import { HttpError } from '../protocol/errors.js';
import { formatTime } from '../protocol/fields.js';
import type { Catalog } from '../store/catalogs.js';
import { fileOf, folderOf } from '../store/items.js';
import {
  filePages,
  folderPages,
  keyPages,
  keyViews,
  summaryPages,
  tombstonePages,
} from './views.js';

const [DEFAULT_ACTIVITIES, MAX_ACTIVITIES] = [200, 500];

/** Yields the text of one JSON array, a part for each page. */
function* jsonArray(pages: Iterable<object[]>): Generator<string> {
  let before = '[';
  for (const page of pages) {
    yield page.length > 0 ? before + JSON.stringify(page).slice(1, -1) : '';
    if (page.length > 0) before = ',';
  }
  yield before === '[' ? '[]' : ']';
}

/** A rebuild erases the catalog that is being read. The response is then cut, so that it cannot pass for whole. */
const streamed = (partsOf: (catalog: Catalog, context: Context) => Iterable<string>): Handler =>
  loggedIn(async ({ context, accountId, output }) => {
    const catalog = context.catalogs.live(accountId);
    function* whileLive(): Generator<string> {
      for (const part of partsOf(catalog, context)) {
        if (context.catalogs.live(accountId).id !== catalog.id)
          throw new HttpError(503, 'the catalog was rebuilt');
        yield part;
      }
    }
    await output.jsonParts(whileLive());
    return undefined;
  });

export const CATALOG_ROUTES: Routes = {
  'GET /files': streamed((catalog, context) => jsonArray(filePages(context, catalog))),
  'GET /folders': streamed((catalog) => jsonArray(folderPages(catalog))),
  'GET /tombstones': streamed((catalog, context) => jsonArray(tombstonePages(context, catalog))),
  'GET /folder-envelopes': streamed((catalog) => jsonArray(keyPages(catalog, 'folder'))),
  'GET /envelopes/summary': streamed((catalog) => jsonArray(summaryPages(catalog))),

  'GET /envelopes/export': streamed(function* (catalog, { clock }) {
    const head = { account_id: catalog.accountId, generated_at: formatTime(clock.wallMs()) };
    yield `${JSON.stringify(head).slice(0, -1)},"file_envelopes":`;
    yield* jsonArray(keyPages(catalog, 'file'));
    yield ',"folder_envelopes":';
    yield* jsonArray(keyPages(catalog, 'folder'));
    yield '}';
  }),

  'GET /envelopes': loggedIn(({ context, accountId, query }) => {
    const [fileId, folderId] = [query.get('file_id'), query.get('folder_id')];
    if (!fileId && !folderId) throw new HttpError(400, 'file_id or folder_id is required');
    const catalog = context.catalogs.live(accountId);
    const item = catalog.listings.item(fileId ? fileOf(fileId) : folderOf(folderId ?? ''));
    return [200, item ? keyViews(catalog, [item]) : []];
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
