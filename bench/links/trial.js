// One way over one link. bench/links.js runs it in a new network namespace, and reads its JSON.
import { inProject, launch } from '../../test/support/binary.js';
import { withTeardown } from '../../test/support/script.js';
import { until } from '../../test/support/wait.js';
import { FORWARDERS } from './forwarders.js';
import { HOME_IP, buildNetwork } from './network.js';
import { LINKS } from './plan.js';
import { measure } from './traffic.js';

const [linkName, way, seconds] = process.argv.slice(2);
const link = LINKS.find(({ name }) => name === linkName);

const figures = await withTeardown(async (t) => {
  const inHome = await buildNetwork(t, link.mbps);
  const server = launch(t, [...inHome, process.execPath, inProject('bench/links/service.js')]);
  const service = { host: HOME_IP, port: await until(() => parseInt(server.stdout)) };
  const entrance = await FORWARDERS[way](t, { link, service, inHome });
  return measure(t, { link, entrance, service, seconds: Number(seconds) });
});
// The delay proxy may still hold sockets whose far end is gone, and those would keep Node running.
process.stdout.write(`${JSON.stringify(figures)}\n`, () => process.exit());
