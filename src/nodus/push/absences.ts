import type { Clock } from '../../util/clock.js';
import { ExpiringMap } from '../../util/expiring-map.js';
import type { Activity } from '../activity.js';
import type { Identity, Peers } from '../store/peers.js';
import type { Notices } from './notices.js';

/** Tells an account, once, when one of its nodes has been absent for the presence window. */
export class Absences {
  /** An entry expires when its node is due to be reported. */
  readonly #due: ExpiringMap<string>;
  readonly #windowMs: number;

  constructor(clock: Clock, windowMs: number, peers: Peers, notices: Notices, activity: Activity) {
    this.#windowMs = windowMs;
    this.#due = new ExpiringMap<string>(clock, undefined, (nodeId, accountId) => {
      try {
        if (!peers.findActive(accountId, 'node', nodeId)) return;
        notices.send(accountId, 'device_offline');
        peers.setReportedOffline(nodeId);
      } catch (error) {
        activity.failed('absences', error);
      }
    });
    for (const node of peers.nodesNotReportedOffline()) this.expect(node, 0);
  }

  /** Restarts a node's timer. It counts as absent after `absentInMs`, and is reported one window later. */
  expect({ id, account_id, kind }: Identity, absentInMs: number): void {
    if (kind === 'node') this.#due.set(id, account_id, absentInMs + this.#windowMs);
  }
}
