import { randomUUID } from 'node:crypto';
import { within, type Clock } from '../../util/clock.js';
import type { Probe } from '../protocol/messages.js';
import type { Absences } from '../push/absences.js';
import type { Accounts } from '../store/accounts.js';
import type { Identity } from '../store/peers.js';
import type { PeerSocket } from './peer-socket.js';

const PROBE_MS = 3000;

interface Connected {
  readonly peer: Identity;
  /** Oldest first. */
  sockets: PeerSocket[];
  heardMs: number;
}

/** Knows which peers are connected, on which sockets, and whether they are present. */
export class Hub {
  readonly sockets = new Set<PeerSocket>();
  readonly #clock: Clock;
  readonly #windowMs: number;
  readonly #accounts: Accounts;
  readonly #absences: Absences;
  readonly #byPeer = new Map<string, Connected>();
  readonly #ofDevices = new Map<string, Set<PeerSocket>>();
  /** The probes that await a pong, keyed by peer id and ping id. */
  readonly #probes = new Map<string, (hasAnswered: true) => void>();

  constructor(clock: Clock, windowMs: number, accounts: Accounts, absences: Absences) {
    this.#clock = clock;
    this.#windowMs = windowMs;
    this.#absences = absences;
    this.#accounts = accounts;
  }

  admit(socket: PeerSocket, peer: Identity): void {
    const { id, account_id: accountId, kind } = peer;
    socket.peer = { id, account_id: accountId, kind };
    const sockets = [...(this.#byPeer.get(id)?.sockets ?? []), socket];
    this.#byPeer.set(id, { peer: socket.peer, sockets, heardMs: 0 });
    this.heard(id);
    if (kind === 'device')
      this.#ofDevices.set(
        accountId,
        (this.#ofDevices.get(accountId) ?? new Set<PeerSocket>()).add(socket),
      );
  }

  remove(socket: PeerSocket): void {
    this.sockets.delete(socket);
    if (!socket.peer) return;
    const { id, account_id: accountId } = socket.peer;
    const connected = this.#byPeer.get(id) as Connected;
    connected.sockets = connected.sockets.filter((other) => other !== socket);
    if (connected.sockets.length === 0) {
      this.#byPeer.delete(id);
      if (this.#isPresent(connected)) this.#absences.expect(connected.peer, 0);
    }
    const ofDevices = this.#ofDevices.get(accountId);
    if (ofDevices?.delete(socket) && ofDevices.size === 0) this.#ofDevices.delete(accountId);
  }

  /** The peer's newest open socket, if the peer is in that account. */
  socketOf(accountId: string, peerId: string): PeerSocket | undefined {
    const connected = this.#byPeer.get(peerId);
    return connected?.peer.account_id === accountId
      ? connected.sockets.findLast(({ isOpen }) => isOpen)
      : undefined;
  }

  deviceSockets(accountId: string): Iterable<PeerSocket> {
    return this.#ofDevices.get(accountId) ?? [];
  }

  heard(peerId: string): void {
    const connected = this.#byPeer.get(peerId);
    if (!connected) return;
    connected.heardMs = this.#clock.monotonicMs();
    this.#absences.expect(connected.peer, this.#windowMs);
  }

  socketsOf(peerId: string): readonly PeerSocket[] {
    return this.#byPeer.get(peerId)?.sockets ?? [];
  }

  /** Closes the sockets whose login has ended. */
  closeRevoked(accountId: string): void {
    for (const socket of this.deviceSockets(accountId))
      if (!this.#accounts.findLogin(socket.login?.digest ?? '')) socket.close(4001, 'unauthorized');
  }

  /** Closes the sockets of expired logins, in every account. */
  closeAllRevoked(): void {
    for (const accountId of this.#ofDevices.keys()) this.closeRevoked(accountId);
  }

  async probe(peer: Identity): Promise<Probe> {
    const startedMs = this.#clock.monotonicMs();
    const socket = this.socketOf(peer.account_id, peer.id);
    if (!socket || !this.#isPresent(this.#byPeer.get(peer.id) as Connected))
      return { online: false, reason: 'offline' };
    const id = randomUUID();
    const pong = new Promise<true>((resolve) => this.#probes.set(`${peer.id} ${id}`, resolve));
    socket.send('ping', { id });
    const hasAnswered = await within(this.#clock, PROBE_MS, pong);
    this.#probes.delete(`${peer.id} ${id}`);
    if (!hasAnswered) return { online: false, reason: 'timeout' };
    return { online: true, rtt_ms: Math.round(this.#clock.monotonicMs() - startedMs) };
  }

  pong(peerId: string, id: string): void {
    this.#probes.get(`${peerId} ${id}`)?.(true);
  }

  #isPresent({ heardMs }: Connected): boolean {
    return this.#clock.monotonicMs() - heardMs < this.#windowMs;
  }
}
