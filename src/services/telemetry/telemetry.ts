// Everything that telemetry sends is built in this file: counters, and categories such as OS and NAT type.
import { every, type Timer } from '../../util/clock.js';
import { messageOf } from '../../util/errors.js';
import { total } from '../../util/counts.js';
import { printable } from '../../util/text.js';
import type { Activity } from '../../server/activity.js';
import { PROGRAM, VERSION } from '../../version.js';
import { sized } from '../../wire/bytes.js';
import { exchange } from '../../net/transport/exchange.js';
import type { Host, Service } from '../service.js';
import { PunchWindow } from './punch-window.js';

const NOT_SENT = {
  code: 'telemetry-failing',
  text: 'telemetry is not getting through',
  cure: 'Check telemetry_endpoint, or unset it and restart. Peers are not affected.',
};
const SHORTEST_WINDOW_SECONDS = 30;
const MAX_WAITING_EVENTS = 240;
const EXCHANGE = { timeoutMs: 5000, maxReplyBytes: 64 * 1024 };
const OS: Partial<Record<string, string>> = { linux: 'linux', darwin: 'macos', win32: 'windows' };
const ARCH: Partial<Record<string, string>> = { x64: 'x86_64', arm64: 'aarch64' };

interface TelemetryEvent {
  readonly name: string;
  readonly t: number;
  readonly attrs: Record<string, string | number>;
}

const totalsOf = ({ servedByType: served, refusedByType, refusals }: Activity) => ({
  registrations: served.register,
  discoveries: served.discover,
  reservations: served.reserve,
  circuits: served.connect,
  rejected: total(refusals),
  denied: refusedByType.reserve,
});
type Totals = ReturnType<typeof totalsOf>;

export class Telemetry implements Service {
  readonly #host: Host;
  readonly #endpoint: string;
  readonly #timer: Timer;
  #totals: Totals;
  #punches = new PunchWindow();
  #waiting: TelemetryEvent[] = [];

  constructor(host: Host, endpoint: string, intervalSeconds: number) {
    const { clock, activity, directory, relay } = host;
    const seconds = Math.max(intervalSeconds, SHORTEST_WINDOW_SECONDS);
    this.#host = host;
    this.#endpoint = endpoint;
    this.#totals = totalsOf(activity);
    relay.on('punchSignalled', (pair) => this.#punches.signalled(pair, directory.natPair(pair)));
    relay.on('circuitOpened', (pair) => this.#punches.relayed(pair));
    this.#timer = every(clock, seconds * 1000, () => this.#closeWindow(seconds));
    const os = OS[process.platform] ?? 'other';
    this.#add('service.start', { os, arch: ARCH[process.arch] ?? 'other' });
    void this.#send();
  }

  stop(): void {
    this.#timer.cancel();
  }

  #closeWindow(seconds: number): void {
    const before = this.#totals;
    const now = totalsOf(this.#host.activity);
    const count = (name: keyof Totals): number => now[name] - before[name];
    this.#totals = now;
    this.#add('rendezvous.window', {
      registrations: count('registrations'),
      discoveries: count('discoveries'),
      reservations: count('reservations'),
      circuits: count('circuits'),
      rejected: count('rejected'),
      namespaces: this.#host.directory.sizes.namespaces,
      window_seconds: seconds,
    });
    for (const row of this.#punches.rows()) this.#add('rendezvous.punch', row);
    this.#punches = new PunchWindow();
    this.#add('rendezvous.relay', { circuits: count('circuits'), denied: count('denied') });
    void this.#send();
  }

  #add(name: string, attrs: TelemetryEvent['attrs']): void {
    this.#waiting.push({ name, t: this.#host.clock.wallMs(), attrs });
  }

  async #send(): Promise<void> {
    const { clock, identity } = this.#host;
    const events = this.#waiting.splice(0).slice(-MAX_WAITING_EVENTS);
    const batch = {
      v: 1,
      src: 'rendezvous',
      consent: 'granted',
      install: identity.derive('telemetry install').toString('hex', 0, 16),
      agent: `${PROGRAM} ${VERSION}`,
      sent_at: clock.wallMs(),
      events,
    };
    try {
      const packet = sized(Buffer.from(JSON.stringify(batch)));
      const frame = await exchange(this.#endpoint, packet, EXCHANGE);
      const reply: unknown = JSON.parse(frame.toString());
      // A batch that the collector refuses is not queued again, since it would be refused again.
      this.#report(reply instanceof Object && 'error' in reply ? 'a batch was refused' : '');
    } catch (error) {
      this.#waiting.unshift(...events);
      this.#report(messageOf(error));
    }
  }

  #report(fault: string): void {
    const { problems } = this.#host;
    if (fault) problems.raise({ ...NOT_SENT, cause: printable(fault) });
    else problems.clear(NOT_SENT, 'telemetry gets through again');
  }
}
