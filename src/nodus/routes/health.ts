import type { Context } from '../context.js';
import { open, type Routes } from '../http/route.js';
import { formatTime } from '../protocol/fields.js';

function bufferState(roomBytes: number | undefined): 'ok' | 'full' | 'failing' {
  if (roomBytes === undefined) return 'failing';
  return roomBytes > 0 ? 'ok' : 'full';
}

export async function checkHealth({ db, files }: Context) {
  const roomBytes = await files.roomBytes().catch(() => undefined);
  const services = { database: db.state, buffer: bufferState(roomBytes) };
  return { services, roomBytes, isOk: Object.values(services).every((state) => state === 'ok') };
}

const health = open(async ({ context }) => {
  const { services, isOk } = await checkHealth(context);
  return [
    isOk ? 200 : 503,
    { status: isOk ? 'ok' : 'degraded', timestamp: formatTime(context.clock.wallMs()), services },
  ];
});

export const HEALTH_ROUTES: Routes = { 'GET /health': health, 'HEAD /health': health };
