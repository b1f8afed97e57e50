import type { Host, Service } from '../services/service.js';
import { every, type Timer } from '../util/clock.js';
import { drainNotice } from './drain.js';
import type { Settings } from './settings.js';

const CHECK_MS = 1000;
const PAUSED = {
  code: 'paused',
  text: 'new reservations and calls are refused while it is paused',
  cure: 'Run "admin resume".',
};

/** Pauses the relay, and disconnects reserved peers as soon as another relay or daemon can take them. */
export class Pause {
  readonly #host: Host;
  readonly #settings: Settings;
  readonly #services: () => Service[];
  #checks: Timer | undefined;

  constructor(host: Host, settings: Settings, services: () => Service[]) {
    this.#host = host;
    this.#settings = settings;
    this.#services = services;
  }

  set(paused: boolean): void {
    const { clock, relay, problems } = this.#host;
    this.stop();
    relay.setPaused(paused);
    if (!paused) {
      problems.clear(PAUSED, 'resumed');
      return;
    }
    if (relay.state === 'paused') problems.raise(PAUSED);
    this.#checks = every(clock, CHECK_MS, () => this.#sendHoldersOn());
    this.#sendHoldersOn();
  }

  /** Resuming cannot undo a stop, so the cure no longer applies. */
  drain(): void {
    this.#host.problems.clear(PAUSED);
  }

  stop(): void {
    this.#checks?.cancel();
  }

  #sendHoldersOn(): void {
    const { clock, relay } = this.#host;
    if (relay.state !== 'paused' || relay.reservations.size === 0) return;
    const services = this.#services();
    const deadlineMs = clock.wallMs() + this.#settings.drain_grace_seconds * 1000;
    const { packet, namesOthers } = drainNotice(this.#host, services, 'operator', deadlineMs);
    if (!namesOthers && !services.some((service) => service.hasStandIn?.())) return;
    for (const { holder } of relay.reservations.all()) holder.send(packet);
    relay.closeHolders();
  }
}
