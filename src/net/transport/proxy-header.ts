// The PROXY protocol, versions 1 and 2, by which a load balancer passes on a connection's addresses.
import { isIP } from 'node:net';
import type { Duplex } from 'node:stream';
import ipaddr from 'ipaddr.js';
import { canonicalIp } from '../address.js';
import type { Endpoint } from '../endpoint.js';
import type { Clock } from '../../util/clock.js';
import { WireError, tryDecode } from '../../wire/rules.js';
import type { Conn } from './conn.js';
import { layeredOn } from './tcp.js';

const V1_START = Buffer.from('PROXY ');
const V1_MAX_BYTES = 107;
const V1_FAMILIES = new Map([
  ['TCP4', 4],
  ['TCP6', 6],
]);
const V2_START = Buffer.from('\r\n\r\n\0\r\nQUIT\n');
const V2_FIXED_BYTES = 16;
/** The addresses take 36 at most; the rest is room for extensions, which are skipped. */
const V2_MAX_BODY_BYTES = 2048;
const V2_COMMAND = { local: 0x20, proxy: 0x21 };
/** The size of an address, by the header's protocol byte: TCP over IPv4, and TCP over IPv6. */
const V2_ADDRESS_BYTES: Partial<Record<number, number>> = { 0x11: 4, 0x21: 16 };

export interface ProxyHeader {
  readonly length: number;
  /** Absent if the connection is the balancer's own, such as a health check. */
  readonly ends?: Pick<Conn, 'remote' | 'local'>;
}

const couldStart = (bytes: Buffer, start: Buffer): boolean =>
  bytes.subarray(0, start.length).equals(start.subarray(0, bytes.length));

export const opensLikeProxyHeader = (bytes: Buffer): boolean =>
  couldStart(bytes, V1_START) || couldStart(bytes, V2_START);

/** Returns the connection with `remote` and `local` replaced by the addresses in its header. */
export const behindProxy = (conn: Conn, { ends }: ProxyHeader): Conn =>
  ends ? layeredOn(conn, ends) : conn;

export interface HeaderWait {
  readonly clock: Clock;
  readonly timeoutMs: number;
  /** What has been read already. */
  readonly input?: Buffer | undefined;
  /** Works as `readProxyHeader` does. */
  readonly read: (bytes: Buffer) => ProxyHeader | undefined;
  /** `rest` is what was read after the header. */
  opened(header: ProxyHeader, rest: Buffer): void;
  /** The connection is then closed. One that has sent nothing is a health check, and is not reported. */
  refused(reason: 'malformed' | 'request-timeout'): void;
}

/** Reads the header with which a connection opens. */
export function awaitHeader(stream: Duplex, wait: HeaderWait): void {
  let bytes = Buffer.alloc(0);
  const giveUp = (reason: 'malformed' | 'request-timeout'): void => {
    if (bytes.length > 0) wait.refused(reason);
    stream.destroy();
  };
  const timer = wait.clock.after(wait.timeoutMs, () => giveUp('request-timeout'));
  const onEnd = (): void => giveUp('malformed');
  const stop = (): void => {
    timer.cancel();
    stream.off('data', onData).off('end', onEnd).off('close', stop);
  };
  const onData = (chunk: Buffer): void => {
    bytes = Buffer.concat([bytes, chunk]);
    const header = tryDecode(() => wait.read(bytes));
    if (!header) return;
    stop();
    if (header instanceof WireError) giveUp('malformed');
    else wait.opened(header, bytes.subarray(header.length));
  };
  stream.on('data', onData).on('end', onEnd).on('close', stop);
  if (wait.input?.length) onData(wait.input);
}

/** Returns undefined until the whole header has arrived. */
export function readProxyHeader(bytes: Buffer): ProxyHeader | undefined {
  if (couldStart(bytes, V1_START)) return readVersion1(bytes);
  if (couldStart(bytes, V2_START)) return readVersion2(bytes);
  throw new WireError('there is no PROXY header');
}

function readVersion1(bytes: Buffer): ProxyHeader | undefined {
  const end = bytes.subarray(0, V1_MAX_BYTES).indexOf('\r\n');
  if (end === -1 && bytes.length < V1_MAX_BYTES) return undefined;
  const [, protocol = '', ...words] = bytes.toString('latin1', 0, Math.max(end, 0)).split(' ');
  if (protocol === 'UNKNOWN') return { length: end + 2 };
  const family = V1_FAMILIES.get(protocol);
  const endpoint = (host = '', port = ''): Endpoint => {
    const isValid = isIP(host) === family && ipaddr.isValid(host) && /^\d{1,5}$/.test(port);
    if (!isValid || words.length !== 4 || Number(port) > 0xffff)
      throw new WireError('the PROXY line is invalid');
    return { host: canonicalIp(host), port: Number(port) };
  };
  return {
    length: end + 2,
    ends: { remote: endpoint(words[0], words[2]), local: endpoint(words[1], words[3]) },
  };
}

function readVersion2(bytes: Buffer): ProxyHeader | undefined {
  if (bytes.length < V2_FIXED_BYTES) return undefined;
  const command = bytes.readUInt8(12);
  const bodyBytes = bytes.readUInt16BE(14);
  const width = command === V2_COMMAND.proxy ? V2_ADDRESS_BYTES[bytes.readUInt8(13)] : undefined;
  const isKnown = command === V2_COMMAND.proxy || command === V2_COMMAND.local;
  if (!isKnown || bodyBytes > V2_MAX_BODY_BYTES || (width && bodyBytes < 2 * width + 4)) {
    throw new WireError('the PROXY header is invalid');
  }
  const length = V2_FIXED_BYTES + bodyBytes;
  if (bytes.length < length) return undefined;
  if (!width) return { length };
  const body = bytes.subarray(V2_FIXED_BYTES);
  const endpoint = (side: number): Endpoint => ({
    host: canonicalIp(
      ipaddr.fromByteArray([...body.subarray(side * width, (side + 1) * width)]).toString(),
    ),
    port: body.readUInt16BE(2 * width + 2 * side),
  });
  return { length, ends: { remote: endpoint(0), local: endpoint(1) } };
}
