import type { Context } from '../context.js';
import { open, type Routes } from '../http/route.js';
import { formatTime } from '../protocol/fields.js';

export async function serviceStates({ db, files }: Context) {
  const roomBytes = await files.roomBytes().catch(() => undefined);
  const bufferWhenReadable = roomBytes !== undefined && roomBytes > 0 ? 'ok' : 'full';
  return {
    database: db.isFailing ? 'failing' : 'ok',
    buffer: roomBytes === undefined ? 'failing' : bufferWhenReadable,
  };
}

export const HEALTH_ROUTES: Routes = {
  'GET /health': open(async ({ context }) => {
    const services = await serviceStates(context);
    const isOk = Object.values(services).every((state) => state === 'ok');
    return [
      isOk ? 200 : 503,
      { status: isOk ? 'ok' : 'degraded', timestamp: formatTime(context.clock.wallMs()), services },
    ];
  }),
};
