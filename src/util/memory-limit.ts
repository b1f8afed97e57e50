// Fits the ceilings, which are chosen for 1 GiB, to a machine or a cgroup that has less.
import { readFileSync } from 'node:fs';
import { totalmem } from 'node:os';

const MIB = 1024 * 1024;
export const FULL_MEMORY_BYTES = 1024 * MIB;
/** What the runtime, the connections and the tables of a fixed size can take, however few records there are. */
const FIXED_BYTES = 464 * MIB;
const SMALLEST_DIRECTORY = 0.05;

/** For cgroups v2 and v1: the process's line in /proc/self/cgroup, the mount point, and the limits' files. */
const HIERARCHIES = [
  { line: /^0::(.*)/m, mount: '/sys/fs/cgroup', files: ['memory.max', 'memory.high'] },
  { line: /^\d+:memory:(.*)/m, mount: '/sys/fs/cgroup/memory', files: ['memory.limit_in_bytes'] },
];

function readText(path: string): string {
  try {
    return readFileSync(path, 'utf8');
  } catch {
    return '';
  }
}

/**
 * Returns the lowest limit on this process's cgroup and its parents, or Infinity. `process.constrainedMemory`
 * misses a limit on a parent, such as a systemd slice or a pod, and takes v1's soft limit for a hard one.
 */
export function cgroupLimitBytes(read = readText): number {
  const membership = read('/proc/self/cgroup');
  const limits = HIERARCHIES.flatMap(({ line, mount, files }) => {
    const names = line.exec(membership)?.[1]?.split('/') ?? [];
    const folders = names.map((_, depth) => mount + names.slice(0, depth + 1).join('/'));
    return folders.flatMap((folder) => files.map((file) => Number(read(`${folder}/${file}`))));
  });
  return Math.min(...limits.filter((bytes) => bytes > 0));
}

/** The memory that the ceilings must fit in. It is read once, at the start. */
export const MEMORY_BYTES = Math.min(FULL_MEMORY_BYTES, totalmem() || Infinity, cgroupLimitBytes());

/** Shrinks a ceiling in proportion to the memory, to a whole number of MiB. */
export const fitBytes = (bytes: number): number =>
  Math.ceil((bytes / MIB) * (MEMORY_BYTES / FULL_MEMORY_BYTES)) * MIB;

/** Shrinks a ceiling of the directory, which gets only the memory that the fixed costs leave. */
export function fitDirectory(ceiling: number): number {
  const share = (MEMORY_BYTES - FIXED_BYTES) / (FULL_MEMORY_BYTES - FIXED_BYTES);
  return Math.round(ceiling * Math.max(SMALLEST_DIRECTORY, share));
}
