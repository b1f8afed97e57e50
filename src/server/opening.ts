import { readProxyHeader, type ProxyHeader } from '../net/transport/proxy-header.js';
import { HEADER_BYTES, PREFIX_BYTES, peekHeader } from '../wire/frame.js';
import type { KindHandler } from './requests.js';

const MAX_PROOF_BYTES = 1024;

/**
 * Reads the PROXY header that opens a connection. Other daemons may share the load balancer's address
 * range but send no header, so a frame of one of the `exemptKinds` counts as a header of length 0. With
 * `needsProof`, that frame must first arrive in full and be authentic.
 */
export function readOpening(
  bytes: Buffer,
  exemptKinds: ReadonlyMap<number, Pick<KindHandler, 'isAuthentic'>>,
  needsProof: boolean,
): ProxyHeader | undefined {
  // A length prefix starts with a zero, and no PROXY header does.
  if (exemptKinds.size === 0 || bytes[0] !== 0) return readProxyHeader(bytes);
  if (bytes.length < PREFIX_BYTES + HEADER_BYTES) return undefined;
  const header = peekHeader(bytes.subarray(PREFIX_BYTES));
  const handler = header && exemptKinds.get(header.kind);
  if (!handler) return readProxyHeader(bytes);
  if (!needsProof) return { length: 0 };
  const end = PREFIX_BYTES + bytes.readUInt32BE();
  if (end > MAX_PROOF_BYTES) return readProxyHeader(bytes);
  if (bytes.length < end) return undefined;
  const isAuthentic = handler.isAuthentic(bytes.subarray(PREFIX_BYTES, end));
  return isAuthentic ? { length: 0 } : readProxyHeader(bytes);
}
