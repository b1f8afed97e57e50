import { Shares, type ShareKey } from './shares.js';

/** The bytes that one connection or transfer holds in memory. */
export interface Holding {
  readonly share: ShareKey;
  /** Only the ceiling changes it. */
  bytes: number;
  /** Closes the connection or transfer, which must not hold any bytes afterwards. */
  drop(): void;
}

/** Limits the total held. Over the limit, it drops the largest holding of the address with the most. */
export class ByteCeiling {
  readonly #limitBytes: number;
  readonly #shares = new Shares(() => new Set<Holding>(), 0);
  #bytes = 0;

  constructor(limitBytes: number) {
    this.#limitBytes = limitBytes;
  }

  get bytes(): number {
    return this.#bytes;
  }

  set(holding: Holding, bytes: number): void {
    this.#record(holding, bytes);
    while (this.#bytes > this.#limitBytes) {
      const holdings = [...(this.#shares.largest?.items ?? [])];
      const fullest = holdings.reduce((a, b) => (b.bytes > a.bytes ? b : a));
      this.#record(fullest, 0);
      fullest.drop();
    }
  }

  #record(holding: Holding, bytes: number): void {
    if (bytes === holding.bytes) return;
    const { items } = this.#shares.add(holding.share, bytes - holding.bytes);
    if (bytes > 0) items.add(holding);
    else items.delete(holding);
    this.#bytes += bytes - holding.bytes;
    holding.bytes = bytes;
  }
}
