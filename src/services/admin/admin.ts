import { ADMIN_SOCKET_SUFFIX } from '../../admin/protocol.js';
import { listenPrivately } from '../../net/unix-socket.js';
import { locateState, type StateSettings } from '../../settings/state-location.js';
import { ignore, messageOf } from '../../util/errors.js';
import type { Host, Service } from '../service.js';
import { gauge } from '../status.js';
import { loadBans } from './ban-file.js';
import { Bans } from './bans.js';
import { serveRequest } from './socket.js';
import { Traffic } from './traffic.js';
import { Verbs } from './verbs.js';

const NO_SOCKET = {
  code: 'no-admin-socket',
  text: 'the admin command cannot reach this daemon',
  cure: 'Set state_dir to a writable folder that can hold a Unix socket, and restart.',
};

export async function startAdmin(host: Host, settings: StateSettings): Promise<Service> {
  const bansPath = host.statePath('bans.json');
  const bans = new Bans(host, bansPath, await loadBans(bansPath));
  const traffic = new Traffic(host);
  const verbs = new Verbs(host, bans, traffic);
  const { dir, name } = locateState(settings);
  const file = `${name}.${ADMIN_SOCKET_SUFFIX}`;
  const closeSocket = await listenPrivately(dir, file, (socket) =>
    serveRequest(socket, (request) => verbs.answer(request)),
  ).catch((error: unknown) => {
    host.problems.raise({ ...NO_SOCKET, cause: messageOf(error) });
    return ignore;
  });
  return {
    metrics: [gauge('bans', 'Banned addresses and ranges', () => bans.size)],
    summarise: () => ({ bans: bans.size }),
    sharedBans: bans,
    async stop() {
      traffic.stop();
      await closeSocket();
      await bans.stop();
    },
  };
}
