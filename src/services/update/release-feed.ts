// Fetches releases. Nothing from the feed is trusted until its signature has been verified.
import type { IncomingMessage } from 'node:http';
import { sha256 } from '@noble/hashes/sha2.js';
import { sendRequest } from '../../net/http-request.js';
import type { Clock } from '../../util/clock.js';
import { messageOf } from '../../util/errors.js';
import { hexBytes } from '../../wire/ids.js';
import { verifies } from '../../wire/signature.js';

const MAX_MANIFEST_BYTES = 64 * 1024;
const SIGNATURE_BYTES = 64;
const MAX_RELEASE_BYTES = 32 * 1024 * 1024;
const MAX_REDIRECTS = 5;
const CONNECT_MS = 30_000;
const DOWNLOAD_MS = 120_000;

export interface Download {
  readonly chunks: readonly Buffer[];
  readonly digest: string;
}

/** Hashes each chunk as it arrives. Hashing a whole file at once would block the event loop. */
export async function readAndHash(
  source: AsyncIterable<Buffer>,
  maxBytes: number,
): Promise<Download> {
  const hash = sha256.create();
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of source) {
    if ((bytes += chunk.length) > maxBytes) throw new Error(`it is over ${maxBytes} bytes`);
    hash.update(chunk);
    chunks.push(chunk);
  }
  return { chunks, digest: Buffer.from(hash.digest()).toString('hex') };
}

export class ReleaseFeed {
  readonly #clock: Clock;
  readonly #base: string;
  readonly #publicKey: Buffer;
  readonly #asset: string;

  constructor(clock: Clock, baseUrl: string, publicKeyHex: string, asset: string) {
    this.#clock = clock;
    this.#base = baseUrl.replace(/\/*$/, '/');
    this.#publicKey = hexBytes(publicKeyHex);
    this.#asset = asset;
  }

  /** Returns the SHA-256 of the channel's current file, from a manifest whose signature holds. */
  async signedDigest(): Promise<string> {
    const record = Buffer.concat((await this.#fetch('SHA256SUMS', MAX_MANIFEST_BYTES)).chunks);
    const signature = Buffer.concat((await this.#fetch('SHA256SUMS.sig', SIGNATURE_BYTES)).chunks);
    if (!verifies(this.#publicKey, { record, signature })) {
      throw new Error('SHA256SUMS is not signed by update_release_public_key');
    }
    const lines = record.toString().matchAll(/^([0-9a-f]{64}) [ *](\S+)\s*$/gim);
    const digest = [...lines].find(([, , name]) => name === this.#asset)?.[1];
    if (!digest) throw new Error(`SHA256SUMS does not list ${this.#asset}`);
    return digest.toLowerCase();
  }

  async release(signedDigest: string): Promise<readonly Buffer[]> {
    const { chunks, digest } = await this.#fetch(this.#asset, MAX_RELEASE_BYTES);
    if (digest !== signedDigest) throw new Error(`${this.#asset} does not match its signed digest`);
    return chunks;
  }

  async #fetch(name: string, maxBytes: number): Promise<Download> {
    const controller = new AbortController();
    const { signal } = controller;
    const timer = this.#clock.after(DOWNLOAD_MS, () => controller.abort());
    try {
      return await readAndHash(await follow(new URL(name, this.#base), signal), maxBytes);
    } catch (cause) {
      const reason = signal.aborted ? `it takes over ${DOWNLOAD_MS / 1000} s` : messageOf(cause);
      throw new Error(`cannot fetch ${name}: ${reason}`, { cause });
    } finally {
      timer.cancel();
    }
  }
}

async function follow(start: URL, signal: AbortSignal): Promise<IncomingMessage> {
  for (let url = start, redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
    if (url.protocol !== 'https:') throw new Error('it redirects away from https');
    const response = await sendRequest(url, { connectMs: CONNECT_MS, signal });
    const { statusCode = 0, headers } = response;
    if (statusCode === 200) return response;
    response.destroy();
    if (statusCode < 300 || statusCode > 399 || !headers.location) {
      throw new Error(`status ${statusCode}`);
    }
    url = new URL(headers.location, url);
  }
  throw new Error(`it redirects more than ${MAX_REDIRECTS} times`);
}
