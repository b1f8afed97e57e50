// The file that `--key` names: a host's identity, services, relays and guests. docs/tunnel.md has its format.
import { readFile, realpath, mkdir, stat } from 'node:fs/promises';
import { basename, dirname, resolve } from 'node:path';
import { z } from 'zod';
import { lockFile } from '../net/file-lock.js';
import { isRoute } from '../net/transport/route.js';
import { StartError, messageOf } from '../util/errors.js';
import { writeAtomically } from '../util/files.js';
import { DamagedIdentityError, Identity } from '../wire/identity.js';
import { hexBytes } from '../wire/ids.js';
import { GUEST_NAME, type ShareState } from './guests.js';

const KIND = 'nodera-rendezvous share';
const FORMAT = 1;
const MAX_FILE_BYTES = 4 * 1024 * 1024;
const EDIT_TRIES = 50;
const LAST_DATE_MS = 8.64e15;

const hex = (bytes: number) => z.string().regex(new RegExp(`^[0-9a-f]{${2 * bytes}}$`, 'i'));
const STORED = z.object({
  identity: hex(49),
  networkId: hex(16).toLowerCase(),
  relays: z.array(z.string().refine(isRoute)),
  services: z.array(z.string()),
  guests: z.array(
    z.object({
      name: z.string().regex(GUEST_NAME),
      secret: hex(16),
      address: z.ipv4().startsWith('127.'),
      untilMs: z.number().max(LAST_DATE_MS).nullable(),
    }),
  ),
});

function encode({ identity, networkId, relays, services, guests }: ShareState): string {
  const stored = {
    kind: KIND,
    format: FORMAT,
    identity: identity.toBytes().toString('hex'),
    networkId,
    relays,
    services,
    // JSON writes Infinity as null.
    guests: guests.map((guest) => ({ ...guest, secret: guest.secret.toString('hex') })),
  };
  return `${JSON.stringify(stored, undefined, 2)}\n`;
}

/** Its errors quote nothing of the file, which may be somebody's private key. */
function decode(path: string, bytes: Buffer): ShareState | Identity {
  const text = new TextDecoder().decode(bytes);
  const isOwnKind = text.includes(`"${KIND}"`);
  if (Number(/"format":\s*(\d+)/.exec(text)?.[1]) > FORMAT && isOwnKind)
    throw new StartError(`${path} is from a newer version of this program`);
  try {
    if (!isOwnKind) return Identity.fromBytes(bytes);
    const stored = STORED.parse(JSON.parse(text));
    const guests = stored.guests.map((guest) => ({
      ...guest,
      secret: hexBytes(guest.secret),
      untilMs: guest.untilMs ?? Infinity,
    }));
    return { ...stored, identity: Identity.fromBytes(hexBytes(stored.identity)), guests };
  } catch (error) {
    throw isOwnKind || error instanceof DamagedIdentityError
      ? new StartError(`${path} is damaged: restore it from a backup`)
      : notAKeyFile(path);
  }
}

const notAKeyFile = (path: string): StartError =>
  new StartError(
    `${path} is not a key file of share, and was left as it is. Give --key a new file's name, and share makes one`,
  );

/** Resolves to undefined if there is no such file. */
async function load(path: string): Promise<ShareState | Identity | undefined> {
  try {
    const stats = await stat(path);
    if (!stats.isFile() || stats.size > MAX_FILE_BYTES) throw notAKeyFile(path);
    return decode(path, await readFile(path));
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ENOENT') return undefined;
    throw error instanceof StartError
      ? error
      : new StartError(`cannot read ${path}: ${messageOf(error)}`);
  }
}

export class KeyFile {
  /** The file that holds the state. Links are followed, so that a write does not replace them. */
  readonly path: string;
  /** Set if `--key` names a bare identity, as release 1.0.0 made. Other programs may read that, so the state goes beside it. */
  readonly oldIdentity: Identity | undefined;

  private constructor(path: string, oldIdentity?: Identity) {
    this.path = path;
    this.oldIdentity = oldIdentity;
  }

  static async open(given: string): Promise<KeyFile> {
    const found = await load(given);
    const path = found ? await realpath(given) : given;
    return found instanceof Identity ? new KeyFile(`${path}.share`, found) : new KeyFile(path);
  }

  /** Resolves to undefined if the file has not been made yet. */
  async read(): Promise<ShareState | undefined> {
    const state = await load(this.path);
    if (state instanceof Identity) throw notAKeyFile(this.path);
    if (state && this.oldIdentity?.publicKey.equals(state.identity.publicKey) === false)
      throw new StartError(
        `${this.path} belongs to another key than the file beside it: give --key one of them under a new name`,
      );
    return state;
  }

  /** A text that changes whenever the file does. */
  async version(): Promise<string> {
    const { ino, mtimeMs, ctimeMs, size } = await stat(this.path);
    return [ino, mtimeMs, ctimeMs, size].join();
  }

  /** Reads, changes and writes the file, while no other process does. A failure to write is no StartError. */
  async update(change: (state: ShareState | undefined) => ShareState): Promise<ShareState> {
    const release = await this.#lockForEdit();
    try {
      const before = await this.read();
      const after = change(before);
      // A file that root changes must stay readable for the service that owns it.
      const owner = before && process.getuid?.() === 0 ? await stat(this.path) : undefined;
      if (!before || encode(before) !== encode(after))
        await writeAtomically(this.path, encode(after), owner);
      return after;
    } finally {
      await release?.();
    }
  }

  /** Refuses a second share of this file, until the function that it resolves to is called. */
  lockForShare(): Promise<(() => Promise<void>) | undefined> {
    const heldText = (pid: number): string =>
      `another share, process ${pid}, is already using ${this.path}. One share can have several services`;
    return this.#lock('share', heldText);
  }

  async #lockForEdit(): Promise<(() => Promise<void>) | undefined> {
    for (let tries = 1; ; tries++) {
      try {
        return await this.#lock('edit', (pid) => `process ${pid} is changing ${this.path}`);
      } catch (error) {
        if (tries === EDIT_TRIES) throw error;
      }
    }
  }

  /** A folder that cannot hold a lock, such as a read-only one, goes without. */
  async #lock(purpose: string, heldText: (pid: number) => string) {
    try {
      await mkdir(resolve(dirname(this.path)), { recursive: true, mode: 0o700 });
      return await lockFile(dirname(this.path), `${purpose} ${basename(this.path)}`, heldText);
    } catch (error) {
      if (error instanceof StartError) throw error;
      return undefined;
    }
  }
}
