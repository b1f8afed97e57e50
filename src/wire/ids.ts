// Ids are lower-case hex strings: they can key maps, sort in byte order, and keep no buffer alive.

/** 16 bytes. */
export type NodeId = string & { readonly brand: 'NodeId' };
/** One world: its 16-byte network id, then its genesis hash. */
export type Namespace = string & { readonly brand: 'Namespace' };

export const UUID_BYTES = 16;
const UUID_DIGITS = 2 * UUID_BYTES;

export const hexBytes = (hex: string): Buffer => Buffer.from(hex, 'hex');

export const namespaceOf = (networkId: string, genesisHash: Buffer): Namespace =>
  (networkId + genesisHash.toString('hex')) as Namespace;
export const networkIdOf = (namespace: Namespace): string => namespace.slice(0, UUID_DIGITS);
export const genesisHashOf = (namespace: Namespace): Buffer =>
  hexBytes(namespace.slice(UUID_DIGITS));

/** Reads a UUID in either case, with or without its dashes, as 32 hex digits. */
export function parseUuid(text: string): string | undefined {
  const digits = text.trim().replaceAll('-', '').toLowerCase();
  return /^[0-9a-f]{32}$/.test(digits) ? digits : undefined;
}

export const formatUuid = (digits: string): string =>
  digits.replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');

/** An empty list allows every network. */
export const isAllowed = (networkIds: readonly string[], namespace: Namespace): boolean =>
  networkIds.length === 0 || networkIds.some((networkId) => namespace.startsWith(networkId));
