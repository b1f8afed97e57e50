import type { Lease, World } from './lease.js';
import type { DirectorySettings } from './settings.js';

/** The rules of `allowed_keys`. Keys are raw, one character per byte, as bindings hold them. */
export class AllowedKeys {
  readonly #settings: DirectorySettings;
  #listed: readonly string[] = [];
  #keys = new Set<string>();
  /** The listed record that was last found in each world, which saves searching it at each registration. */
  readonly #hosts = new WeakMap<World, Lease>();

  constructor(settings: DirectorySettings) {
    this.#settings = settings;
  }

  get isInUse(): boolean {
    return this.#settings.allowed_keys.length > 0;
  }

  has(key: string): boolean {
    const listed = this.#settings.allowed_keys;
    if (listed !== this.#listed)
      this.#keys = new Set(listed.map((hex) => Buffer.from(hex, 'hex').toString('latin1')));
    this.#listed = listed;
    return this.#keys.has(key);
  }

  /** Other keys may register only beside a listed one, as the guests of a Java host must. */
  hasHostIn(world: World | undefined): boolean {
    if (!world) return false;
    const last = this.#hosts.get(world);
    if (last && world.byId.get(last.id) === last && this.has(last.binding.key)) return true;
    for (const lease of world.byId.values()) {
      if (!this.has(lease.binding.key)) continue;
      this.#hosts.set(world, lease);
      return true;
    }
    return false;
  }
}
