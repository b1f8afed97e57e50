import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseEndpoint, plainEndpoint } from '../net/endpoint.js';
import { systemClock, within } from '../util/clock.js';
import { StartError, messageOf } from '../util/errors.js';
import { Peer, type PunchSignal } from '../client/index.js';
import { loadSettings } from '../daemon/settings.js';
import type { Inputs } from '../settings/load.js';
import { printable } from '../util/text.js';
import { diagnose, type Diagnosis } from './diagnosis.js';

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

/** Runs two test peers against a relay, in a random world, and prints the result of each step. */
export async function probe(address: string, inputs: Inputs): Promise<number> {
  if (!parseEndpoint(address)) throw new StartError(`--probe: ${address} is not host:port`);
  const [networkId = '0'.repeat(32)] = loadSettings(inputs).settings.allowed_network_ids;
  const world = { relays: [address], networkId, genesisHash: randomBytes(32) };
  const peers = [new Peer(world), new Peer(world)] as const;
  const [host, guest] = peers;

  const works =
    (await step('register', SEE_LOG, async () => {
      await host.register();
      return `seen as ${quoted(await guest.register())}`;
    })) &&
    (await step('discover', SPLIT, () => discover(guest, host))) &&
    (await step('reserve', SEE_LOG, async () => {
      const { route } = await host.listen((circuit) => circuit.pipe(circuit), RAW);
      await guest.listen((circuit) => circuit.destroy(), RAW);
      const caveat =
        route === plainEndpoint(address) ? '' : ', which is NOT the address probed: probe that too';
      return `peers are told to call ${quoted(route)}${caveat}`;
    })) &&
    (await step('punch', SPLIT, () => punch(guest, host))) &&
    (await step('circuit', DAMAGED, () => echo(guest, host)));
  const left = await step('leave', SEE_LOG, () => leave(peers));
  return works && left ? 0 : 1;
}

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
    const [cause, cure] = diagnose(error, likely);
    report('FAIL', `${printable(messageOf(error))}\n  cause: ${cause}\n  cure:  ${cure}`);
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
