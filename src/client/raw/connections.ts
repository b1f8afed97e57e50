import type { Duplex } from 'node:stream';
import type { NodeId } from '../../wire/ids.js';
import type { PeerContext } from '../context.js';
import { noteRefusal, pairWith } from '../relay/calls.js';
import { RelayConnection, dialRelay } from '../relay/connection.js';
import { RawCircuit } from './circuit.js';
import { HolePuncher } from './punch.js';

const MAX_REMEMBERED_TARGETS = 1000;

/** Opens bare circuits and punched connections, for an application with a protocol of its own. */
export class RawConnections {
  readonly puncher: HolePuncher;
  readonly #context: PeerContext;
  /** The relay at which a call to each id last found no reservation. */
  readonly #missedAt = new Map<NodeId, string>();

  constructor(context: PeerContext) {
    this.#context = context;
    this.puncher = new HolePuncher(context);
  }

  /** Resolves before the relay has answered. If it then refuses, the next call starts at another relay. */
  async dial(target: NodeId, relay?: string): Promise<Duplex> {
    const context = this.#context;
    const { clock, relays } = context;
    const call = async (route: string): Promise<Duplex> =>
      new RawCircuit((await dialRelay(context, route)).stream, pairWith(context, target), {
        clock,
        explainsRefusals: () =>
          RelayConnection.use(context, route, (connection) => connection.explainsRefusals()),
        refused: (reason) => this.#refused(route, target, reason),
      });
    const { order } = relays;
    if (relay !== undefined) context.policy.trust(relay);
    const start = order.indexOf(this.#missedAt.get(target) ?? '') + 1;
    const rotated = [...order.slice(start), ...order.slice(0, start)];
    return relays.first(call, relay === undefined ? rotated : [relay]);
  }

  async connect(target: NodeId, relay?: string): Promise<{ stream: Duplex; direct: boolean }> {
    const punched = await this.puncher.offer(target).catch(this.#context.warn);
    return { stream: punched ?? (await this.dial(target, relay)), direct: punched !== undefined };
  }

  #refused(relay: string, target: NodeId, reason: string): void {
    noteRefusal(this.#context, relay, reason);
    if (reason !== 'no-reservation' && reason !== 'closed') return;
    if (this.#missedAt.size >= MAX_REMEMBERED_TARGETS) this.#missedAt.clear();
    this.#missedAt.set(target, relay);
  }
}
