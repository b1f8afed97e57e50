// Reads how many bytes wait in each TCP socket, from Linux's /proc. Elsewhere every queue looks empty.
import { closeSync, existsSync, openSync, readFileSync, readSync } from 'node:fs';
import { endianness } from 'node:os';
import { setImmediate } from 'node:timers/promises';
import ipaddr from 'ipaddr.js';
import type { SocketInfo } from '../transport/conn.js';

const TABLES = ['/proc/self/net/tcp', '/proc/self/net/tcp6'];
/** A row with bytes queued: its two ends, the local port, both queues, and its inode. */
const ROW = /: (\w+:(\w{4}) \w+:\w{4}) \w\w (?!0{8}:0{8})(\w{8}):(\w{8}) \S+ \S+ +\d+ +\d+ (\d+)/g;
/** The kernel gives a few rows for each read. Reading yields to the event loop after this long. */
const SLICE_MS = 0.5;

export interface QueueSample {
  /** By `rowKeyOf`. Sockets with both queues empty are left out. */
  readonly sockets: Map<string, { readonly sendBytes: number; readonly receiveBytes: number }>;
  /** By local port: bytes that closed sockets have yet to deliver. */
  readonly orphanBytes: Map<number, number>;
  /** How long the reading kept the event loop busy. */
  costMs: number;
}

/**
 * Returns the memory that all TCP sockets on the host use, or Infinity if that is unknown. Unlike a
 * sample, it costs the same however many sockets there are.
 */
export function hostTcpBytes(): number {
  try {
    const pages = /^TCP: .* mem (\d+)/m.exec(
      readFileSync('/proc/self/net/sockstat', 'latin1'),
    )?.[1];
    return Number(pages ?? Infinity) * (pageBytes ??= readPageBytes());
  } catch {
    return Infinity;
  }
}

let pageBytes: number | undefined;

/** Node does not give the page size, but does give in bytes what /proc gives in pages. */
function readPageBytes(): number {
  const residentPages = Number(readFileSync('/proc/self/statm', 'latin1').split(' ')[1]);
  return 2 ** Math.round(Math.log2(process.memoryUsage.rss() / residentPages));
}

export async function sampleQueues(): Promise<QueueSample> {
  const sample: QueueSample = { sockets: new Map(), orphanBytes: new Map(), costMs: 0 };
  for (const path of TABLES) if (existsSync(path)) await readTable(path, sample);
  return sample;
}

async function readTable(path: string, sample: QueueSample): Promise<void> {
  const buffer = Buffer.allocUnsafe(16 * 1024);
  const file = openSync(path, 'r');
  try {
    let partialRow = '';
    let sliceStartMs = performance.now();
    for (let bytes = -1; bytes !== 0;) {
      bytes = readSync(file, buffer);
      const text = partialRow + buffer.toString('latin1', 0, bytes);
      const end = text.lastIndexOf('\n') + 1;
      addRows(text.slice(0, end), sample);
      partialRow = text.slice(end);
      const spentMs = performance.now() - sliceStartMs;
      if (spentMs < SLICE_MS && bytes > 0) continue;
      sample.costMs += spentMs;
      await setImmediate();
      sliceStartMs = performance.now();
    }
  } finally {
    closeSync(file);
  }
}

function addRows(text: string, { sockets, orphanBytes }: QueueSample): void {
  for (const [, key = '', localPort = '', send = '', receive = '', inode] of text.matchAll(ROW)) {
    const sendBytes = parseInt(send, 16);
    const port = parseInt(localPort, 16);
    if (inode === '0') orphanBytes.set(port, (orphanBytes.get(port) ?? 0) + sendBytes);
    else sockets.set(key, { sendBytes, receiveBytes: parseInt(receive, 16) });
  }
}

/** Spells a socket's two ends as the kernel does: addresses as 32-bit words in the host's order. */
export function rowKeyOf(socket: SocketInfo): string {
  const spell = (ip = '0.0.0.0', port = 0): string => {
    const bytes = Buffer.from(ipaddr.parse(ip.replace(/%.*/, '')).toByteArray());
    if (endianness() === 'LE') bytes.swap32();
    return `${bytes.toString('hex')}:${port.toString(16).padStart(4, '0')}`.toUpperCase();
  };
  const { localAddress, localPort, remoteAddress, remotePort } = socket;
  return `${spell(localAddress, localPort)} ${spell(remoteAddress, remotePort)}`;
}
