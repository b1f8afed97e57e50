import type { FileHandle } from 'node:fs/promises';
import type { OutgoingHttpHeaders, ServerResponse } from 'node:http';
import { setImmediate } from 'node:timers/promises';
import type { ByteCeiling, Holding } from '../../net/byte-ceiling.js';
import type { ShareKey } from '../../net/shares.js';
import type { Activity } from '../activity.js';
import { jsonParts } from './json-stream.js';

/** A connection is closed after this long without a byte in either direction. */
export const SILENCE_MS = 30_000;
/**
 * Socket buffers and proxies accept megabytes at once, and then nothing until the client has read much of it.
 * So the idle timeout is extended by the time that the slowest supported client needs to read those bytes.
 */
const [MAX_IN_TRANSIT_BYTES, SLOWEST_BYTES_PER_MS] = [16 * 1024 * 1024, 4];
const [JSON_WRITE_LENGTH, JSON_WRITE_PARTS] = [64 * 1024, 2000];
const READ_BYTES = 1024 * 1024;
/** What a queued write costs beyond its bytes. */
const WRITE_OVERHEAD_BYTES = 256;
/** How long the rest of a refused body is read, so that its sender gets to see the refusal. */
const LINGER_MS = 10_000;

const HEADERS = { 'Cache-Control': 'no-store', 'X-Content-Type-Options': 'nosniff' };
const JSON_HEADERS = { ...HEADERS, 'Content-Type': 'application/json' };

/** Writes one response. Its unsent bytes count against a memory limit that all responses share. */
export class Output implements Holding {
  bytes = 0;
  readonly share: ShareKey;
  readonly response: ServerResponse;
  readonly #ceiling: ByteCeiling;
  readonly #activity: Activity;
  readonly #waiting = new Set<() => void>();
  #isShard = false;
  #writtenBytes = 0;

  constructor(response: ServerResponse, share: ShareKey, ceiling: ByteCeiling, activity: Activity) {
    this.response = response;
    this.share = share;
    this.#ceiling = ceiling;
    this.#activity = activity;
    // Node does not call back the writes that were waiting when a connection closed.
    response.on('close', () => {
      for (const release of this.#waiting) release();
    });
  }

  get isOpen(): boolean {
    return !this.response.destroyed;
  }

  /** Resolves once the kernel has the bytes, or the client has left. */
  write(bytes: Buffer): Promise<void> {
    if (!this.isOpen) return Promise.resolve();
    if (this.#isShard) this.#activity.count('shard_bytes', 'out', bytes.length);
    this.#writtenBytes += bytes.length;
    const inTransitBytes = Math.min(this.#writtenBytes, MAX_IN_TRANSIT_BYTES);
    this.response.setTimeout(SILENCE_MS + Math.ceil(inTransitBytes / SLOWEST_BYTES_PER_MS));
    const heldBytes = bytes.length + WRITE_OVERHEAD_BYTES;
    return new Promise((resolve) => {
      const release = (): void => {
        if (this.#waiting.delete(release))
          this.#ceiling.set(this, Math.max(0, this.bytes - heldBytes));
        resolve();
      };
      this.#waiting.add(release);
      this.response.write(bytes, release);
      this.#ceiling.set(this, this.bytes + heldBytes);
    });
  }

  end(): void {
    const { req: request } = this.response;
    if (request.complete || !this.isOpen) {
      this.response.end();
      return;
    }
    // Closing with input unread would reset the connection, and the answer could be lost.
    const linger = setTimeout(() => this.abort(), LINGER_MS);
    this.response.on('close', () => clearTimeout(linger));
    request.on('end', () => this.response.end()).resume();
  }

  abort(): void {
    this.response.destroy();
  }

  drop(): void {
    this.#activity.displaced('response_bytes');
    this.abort();
  }

  json(status: number, body?: object): void {
    if (body) {
      const bytes = Buffer.from(JSON.stringify(body));
      this.response.writeHead(status, { ...JSON_HEADERS, 'Content-Length': bytes.length });
      void this.write(bytes);
    } else {
      this.response.writeHead(status, HEADERS);
    }
    this.end();
  }

  /** Sends a long JSON value at the client's pace, and lets other work run meanwhile. `check` runs after each pause. */
  async streamJson(value: object, check: () => void): Promise<void> {
    this.response.writeHead(200, JSON_HEADERS);
    let [text, parts] = ['', 0];
    for (const part of jsonParts(value)) {
      text += part;
      if (text.length < JSON_WRITE_LENGTH && ++parts < JSON_WRITE_PARTS) continue;
      await this.write(Buffer.from(text));
      await setImmediate();
      if (!this.isOpen) return;
      check();
      [text, parts] = ['', 0];
    }
    void this.write(Buffer.from(text));
    this.end();
  }

  beginShard(sizeBytes: number | undefined, headers?: OutgoingHttpHeaders): void {
    this.#isShard = true;
    const length = sizeBytes !== undefined && { 'Content-Length': sizeBytes };
    this.response.writeHead(200, {
      ...HEADERS,
      ...headers,
      ...length,
      'Content-Type': 'application/octet-stream',
    });
  }

  /** Sends a shard from a file, and closes the file. */
  async shardFile(
    file: FileHandle,
    sizeBytes: number,
    headers?: OutgoingHttpHeaders,
  ): Promise<void> {
    try {
      this.beginShard(sizeBytes, headers);
      const buffer = Buffer.allocUnsafeSlow(Math.min(READ_BYTES, sizeBytes));
      for (let leftBytes = sizeBytes; leftBytes > 0 && this.isOpen;) {
        const { bytesRead } = await file.read(buffer, 0, Math.min(buffer.length, leftBytes));
        if (bytesRead === 0) throw new Error('a buffered shard is shorter than its record says');
        leftBytes -= bytesRead;
        await this.write(buffer.subarray(0, bytesRead));
      }
      this.end();
    } finally {
      await file.close();
    }
  }
}
