// Opt-in. What leaves the host is exactly what this file builds: counters and classes.
import { every, type Clock, type Timer } from '../base/clock.js';
import { requireEndpoint } from '../base/endpoint.js';
import { messageOf } from '../base/errors.js';
import { total, type Activity } from '../observe/activity.js';
import type { Logger } from '../observe/log.js';
import type { Settings } from '../settings/table.js';
import { PROGRAM, VERSION } from '../version.js';
import { sized } from '../wire/bytes.js';
import { exchange } from '../wire/exchange.js';
import type { Identity } from '../wire/identity.js';
import { PunchWindow } from './punch-window.js';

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

export interface TelemetryParts {
  readonly clock: Clock;
  readonly settings: Settings;
  readonly identity: Identity;
  readonly activity: Activity;
  readonly namespaces: () => number;
  readonly log: Logger;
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

export class Telemetry {
  readonly #parts: TelemetryParts;
  readonly #timer: Timer;
  #totals: Totals;
  #punches = new PunchWindow();
  #waiting: TelemetryEvent[] = [];
  #fault = '';

  constructor(parts: TelemetryParts) {
    const { clock, settings, activity } = parts;
    const seconds = Math.max(settings.telemetry_interval_seconds, SHORTEST_WINDOW_SECONDS);
    this.#parts = parts;
    this.#totals = totalsOf(activity);
    activity.on('punch', (pair, natPair) => this.#punches.signalled(pair, natPair));
    activity.on('circuitOpened', (pair) => this.#punches.relayed(pair));
    this.#timer = every(clock, seconds * 1000, () => this.#closeWindow(seconds));
    const os = OS[process.platform] ?? 'other';
    this.#add('service.start', { os, arch: ARCH[process.arch] ?? 'other' });
    void this.#send();
  }

  stop(): void {
    this.#timer.cancel();
  }

  #closeWindow(seconds: number): void {
    const [before, now] = [this.#totals, totalsOf(this.#parts.activity)];
    const count = (name: keyof Totals): number => now[name] - before[name];
    this.#totals = now;
    this.#add('rendezvous.window', {
      registrations: count('registrations'),
      discoveries: count('discoveries'),
      reservations: count('reservations'),
      circuits: count('circuits'),
      rejected: count('rejected'),
      namespaces: this.#parts.namespaces(),
      window_seconds: seconds,
    });
    for (const row of this.#punches.rows()) this.#add('rendezvous.punch', row);
    this.#punches = new PunchWindow();
    this.#add('rendezvous.relay', { circuits: count('circuits'), denied: count('denied') });
    void this.#send();
  }

  #add(name: string, attrs: TelemetryEvent['attrs']): void {
    this.#waiting.push({ name, t: this.#parts.clock.wallMs(), attrs });
  }

  async #send(): Promise<void> {
    const { clock, settings, identity } = this.#parts;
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
      const frame = await exchange(requireEndpoint(settings.telemetry_endpoint), packet, EXCHANGE);
      if (!frame) throw new Error('closed without an answer');
      const reply: unknown = JSON.parse(frame.toString());
      // A refused batch would only be refused again.
      this.#report(reply instanceof Object && 'error' in reply ? 'a batch was refused' : '');
    } catch (error) {
      this.#waiting.unshift(...events);
      this.#report(messageOf(error));
    }
  }

  #report(fault: string): void {
    const { log } = this.#parts;
    if (fault && !this.#fault) log.warn({ cause: fault }, 'telemetry is not getting through');
    if (!fault && this.#fault) log.info('telemetry gets through again');
    this.#fault = fault;
  }
}
