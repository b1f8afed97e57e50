import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { describeWay, waysTo, type Way } from '../client/relay/ways.js';
import { familyOf, isLoopback, isPublicIp } from '../net/address.js';
import { parseEndpoint } from '../net/endpoint.js';
import { ENDS_SOON_MS } from '../net/transport/key-pair.js';
import { ROUTE_FORMS, canonicalRoute, isRoute, isTcpRoute } from '../net/transport/route.js';
import { sockets } from '../net/transport/sockets.js';
import type { Conn } from '../net/transport/conn.js';
import { systemClock, within } from '../util/clock.js';
import { StartError, messageOf } from '../util/errors.js';
import { Peer, RefusedError, type PunchSignal } from '../client/index.js';
import { loadSettings } from '../daemon/settings.js';
import type { Inputs } from '../settings/load.js';
import { printable } from '../util/text.js';
import { diagnose, type Diagnosis } from './diagnosis.js';
import { wayOptionsOf } from './proxy.js';

const STEP_MS = 6000;
const ECHO_BYTES = 256;
/** Use bare circuits. A resumable stream would hide a broken circuit by opening another. */
const RAW = { raw: true } as const;

const SEE_LOG: Diagnosis = ['the relay did not do as a relay should', 'see its log'];
const SPLIT: Diagnosis = [
  'connections may reach different daemons that share no state',
  'put one daemon behind that address, or pool them',
];

const DAMAGED: Diagnosis = [
  'the circuit was cut or changed on the way',
  'check the limits, and any proxy in between',
];

const ENDING: Diagnosis = [
  'the certificate ends within 14 days',
  'renew it, and see why that did not happen by itself',
];
const ONE_ADDRESS: Diagnosis = [
  "the relay sees a reverse proxy's address, so all peers behind that share one address's limits",
  "have the proxy send X-Forwarded-For, and add its address to the relay's websocket_proxies",
];

/** What the probe of one way tells those of the next. */
interface Findings {
  readonly networkId: string;
  /** This machine's address, as the relay saw it over TCP. */
  ownIp?: string | undefined;
}

/** Tries each way in, and prints the result of each step. It succeeds if the route as given works. */
export async function probe(address: string, inputs: Inputs, proxy?: string): Promise<number> {
  if (!isRoute(address)) throw new StartError(`--probe: ${address} is not ${ROUTE_FORMS}`);
  const [networkId = '0'.repeat(32)] = loadSettings(inputs).settings.allowed_network_ids;
  const ways = waysTo(address, wayOptionsOf(proxy));
  const findings = { networkId };
  const working: Way[] = [];
  for (const way of ways) {
    if (ways.length > 1) console.log(`${describeWay(way)}:`);
    if (await probeWay(way, findings)) working.push(way);
  }
  if (ways.length > 1)
    console.log(`Ways that work: ${working.map(describeWay).join(', ') || 'none'}`);
  return working.some(({ route }) => route === canonicalRoute(address)) ? 0 : 1;
}

/** Runs two test peers against the relay, in a random world. */
async function probeWay(way: Way, findings: Findings): Promise<boolean> {
  const { route: address, proxy } = way;
  const isWebSocket = !isTcpRoute(address);
  const conn = isWebSocket ? await connect(way) : undefined;
  if (isWebSocket && !conn) return false;
  const world = { relays: [address], networkId: findings.networkId, genesisHash: randomBytes(32) };
  const options = { ...world, proxy, webSocketFallback: false };
  const peers = [new Peer(options), new Peer(options)] as const;
  const [host, guest] = peers;

  let hasRegistered = false as boolean;
  let isPrivate = false as boolean;
  const works =
    (await step('register', SEE_LOG, async () => {
      isPrivate = await registerOrBeDenied(host);
      if (isPrivate) return 'this relay is private: it works, and only its allowed_keys may host';
      hasRegistered = true;
      const observed = await guest.register();
      const seenIp = parseEndpoint(observed)?.host ?? '';
      if (!conn && !proxy) findings.ownIp = seenIp;
      const seen = `seen as ${quoted(observed)}`;
      if (!conn || proxy || observed.endsWith(':0')) return seen;
      if (isProxyAddress(seenIp, conn))
        throw Object.assign(new Error(seen), { diagnosis: ONE_ADDRESS });
      // A network may also send its web traffic out by another address, so this is only a hint.
      const { ownIp = seenIp } = findings;
      const differs = ownIp !== seenIp && familyOf(ownIp) === familyOf(seenIp);
      return differs ? `${seen}, unlike over TCP${explain(ONE_ADDRESS, 'maybe ')}` : seen;
    })) &&
    !isPrivate &&
    (await step('discover', SPLIT, () => discover(guest, host))) &&
    (await step('reserve', SEE_LOG, async () => {
      const { route } = await host.listen((circuit) => circuit.pipe(circuit), RAW);
      await guest.listen((circuit) => circuit.destroy(), RAW);
      const caveat =
        isWebSocket || route === address ? '' : ', which is NOT the address probed: probe that too';
      return `peers are told to call ${quoted(route)}${caveat}`;
    })) &&
    (await step('punch', SPLIT, () => punch(guest, host))) &&
    (await step('circuit', DAMAGED, () => echo(guest, host)));
  if (!hasRegistered) return isPrivate;
  const left = await step('leave', SEE_LOG, () => leave(peers));
  return works && left;
}

/** Resolves to true if the key is denied. A relay that denied the network would refuse the reservation too. */
async function registerOrBeDenied(host: Peer): Promise<boolean> {
  try {
    await host.register();
    return false;
  } catch (error) {
    if (!(error instanceof RefusedError && error.reason === 'denied')) throw error;
    await host.listen((circuit) => circuit.destroy(), RAW);
    await host.close();
    return true;
  }
}

/** Opens a WebSocket and closes it again, to tell a fault of the handshakes from one of the relay. */
async function connect({ route, proxy }: Way): Promise<Conn | undefined> {
  let conn: Conn | undefined;
  await step('connect', SEE_LOG, async () => {
    conn = await sockets.dial(route, { proxy, timeoutMs: STEP_MS - 500 });
    conn.stream.destroy();
    const endsMs = conn.certificateEndsMs;
    if (endsMs === undefined) return 'the WebSocket opens';
    const warning = endsMs - Date.now() < ENDS_SOON_MS ? explain(ENDING) : '';
    return `the certificate is valid until ${new Date(endsMs).toISOString().slice(0, 10)}${warning}`;
  });
  return conn;
}

/** True if the relay cannot have seen this machine at `ip`: it is loopback or private, and the path is not. */
function isProxyAddress(ip: string, { local, remote }: Conn): boolean {
  if (ip === local.host || familyOf(ip) === 0) return false;
  return isLoopback(ip) ? !isLoopback(remote.host) : isPublicIp(remote.host) && !isPublicIp(ip);
}

const explain = ([cause, cure]: Diagnosis, hedge = ''): string =>
  `\n  cause: ${hedge}${cause}\n  cure:  ${cure}`;

const quoted = (text: string): string => JSON.stringify(printable(text).slice(0, 100));

async function step(
  name: string,
  likely: Diagnosis,
  work: () => Promise<string>,
): Promise<boolean> {
  const startedMs = performance.now();
  const report = (verdict: string, detail: string): void => {
    const ms = (performance.now() - startedMs).toFixed(0).padStart(5);
    console.log(`${verdict.padEnd(4)} ${name.padEnd(8)} ${ms} ms  ${detail}`);
  };
  try {
    const detail = await within(systemClock, STEP_MS, work());
    if (detail === undefined) throw new Error(`nothing arrived within ${STEP_MS} ms`);
    report('ok', detail);
    return true;
  } catch (error) {
    report('FAIL', printable(messageOf(error)) + explain(diagnose(error, likely)));
    return false;
  }
}

async function discover(guest: Peer, host: Peer): Promise<string> {
  // Retry, since a registration takes a moment to reach the other members of a pool.
  for (let tries = 0; tries < 3; tries++) {
    if ((await guest.discover()).some(({ id }) => id === host.id)) return 'the signature holds';
    await sleep(150);
  }
  throw new Error('the other peer is not listed');
}

async function punch(left: Peer, right: Peer): Promise<string> {
  const signal = async (from: Peer, to: Peer): Promise<number> => {
    const heard = new Promise<PunchSignal>((resolve) => to.once('punch', resolve));
    await from.sendPunch(to.id, []);
    return (await heard).goSignalMs;
  };
  const [first, second] = await Promise.all([signal(left, right), signal(right, left)]);
  if (first !== second) throw new Error('the peers got different go-signals');
  return 'both peers got one go-signal';
}

async function echo(guest: Peer, host: Peer): Promise<string> {
  const sent = randomBytes(ECHO_BYTES);
  const circuit = await guest.dial(host.id, RAW);
  // No half-close before the echo: the Rust daemon would end the circuit on it.
  circuit.write(sent);
  let heard = Buffer.alloc(0);
  for await (const chunk of circuit) {
    heard = Buffer.concat([heard, chunk as Buffer]);
    if (heard.length >= sent.length) break;
  }
  if (!heard.equals(sent)) throw new Error(`${heard.length} bytes came back, not those sent`);
  return `${ECHO_BYTES} bytes echoed`;
}

async function leave(peers: readonly Peer[]): Promise<string> {
  const failures: Error[] = [];
  for (const peer of peers) peer.on('warning', (error) => failures.push(error));
  await Promise.all(peers.map((peer) => peer.close()));
  if (failures[0]) {
    failures[0].message += "; the probe's records will lapse within 5 minutes";
    throw failures[0];
  }
  return 'no record is left';
}
