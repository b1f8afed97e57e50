import { BINARY, execute } from './binary.js';
import { newId, newNamespace, newSigner, signedPeer } from './records.js';

/** Runs `admin` against a daemon that `startBinary` started. */
export const admin = (daemon, ...args) =>
  execute(BINARY, ['admin', ...args, '--config', daemon.config], { cwd: daemon.dir });

export async function adminJson(daemon, ...args) {
  const { code, stdout, stderr } = await admin(daemon, ...args, '--json');
  if (code !== 0) throw new Error(`admin ${args.join(' ')}: ${stderr}`);
  return JSON.parse(stdout);
}

/** A circuit between two addresses, which has carried `bytes` to its host. */
export async function circuitBetween(
  daemon,
  from,
  to,
  { bytes = 0, via = daemon, namespace = newNamespace() } = {},
) {
  const id = newId();
  const host = await daemon.reserve(namespace, id, to);
  const caller = await via.dial(namespace, id, from);
  if ((await host.next())?.type !== 'incoming') throw new Error('the call did not arrive');
  caller.write(Buffer.alloc(bytes));
  await host.read(bytes);
  return { host, caller };
}

export const register = (daemon, from, namespace = newNamespace()) =>
  daemon.register(signedPeer(newSigner(), namespace), from);
