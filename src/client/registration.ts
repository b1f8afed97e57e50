import { availableParallelism, totalmem } from 'node:os';
import type { Identity } from '../wire/identity.js';
import type { Namespace } from '../wire/ids.js';
import { encodePeerRecord } from '../wire/records.js';
import type { Candidate, Capabilities, PeerRecord } from '../wire/records.js';
import type { Link } from './link.js';

export interface RegisterOptions {
  /** Where this peer can be dialled. The relay that holds its reservation is added to them. */
  readonly candidates?: readonly Candidate[];
  readonly capabilities?: Partial<Capabilities>;
  /** Default 60 s: twice per refresh interval of a service with default settings. */
  readonly refreshMs?: number;
}

export const DEFAULT_REFRESH_MS = 60_000;
const REFRESHES_PER_LIFE = 5;

/** Signs this peer's records, each later than the one before, and sends them. */
export class Registrar {
  readonly #identity: Identity;
  readonly #namespace: Namespace;
  #issuedAtMs = 0;

  constructor(identity: Identity, namespace: Namespace) {
    this.#identity = identity;
    this.#namespace = namespace;
  }

  /** Resolves to the address that the service saw. */
  async send(link: Link, event: PeerRecord['event'], options: RegisterOptions): Promise<string> {
    const issuedAtMs = (this.#issuedAtMs = Math.max(Date.now(), this.#issuedAtMs + 1));
    const record = encodePeerRecord({
      namespace: this.#namespace,
      id: this.#identity.id,
      publicKey: this.#identity.publicKey,
      event,
      candidates: options.candidates ?? [],
      capabilities: {
        cores: availableParallelism(),
        memoryBytes: BigInt(totalmem()),
        latencyMs: 0,
        reliability: 1,
        maxPrimaryRegions: 0,
        maxValidatorRegions: 0,
        acceptsWorker: false,
        roles: [],
        ...options.capabilities,
      },
      issuedAtMs,
      expiresAtMs:
        issuedAtMs + Math.ceil(REFRESHES_PER_LIFE * (options.refreshMs ?? DEFAULT_REFRESH_MS)),
    });
    return (await link.ask('register', this.#identity.sign(record), 'observed')).route;
  }
}
