import type { Core, ServiceDefinition } from '../services/service.js';
import type { Settings } from './settings.js';
import { freeDescriptors } from '../util/files.js';

export async function connectionsThatFit(services: readonly ServiceDefinition[]): Promise<number> {
  const sum = (need: 'fixed' | 'perConnection'): number =>
    services.reduce((total, { descriptors }) => total + (descriptors?.[need] ?? 0), 0);
  const available = await freeDescriptors(sum('fixed'));
  return Math.floor(available / (1 + sum('perConnection')));
}

const LOWERED = {
  code: 'descriptor-limit',
  text: 'max_connections is lowered to fit the descriptor limit',
};

export function reportDescriptorLimit({ server, problems }: Core, settings: Settings): void {
  const max_connections = server.maxConnections;
  const cure = `Raise LimitNOFILE or ulimit -n and restart, or set max_connections to ${max_connections}.`;
  if (max_connections >= settings.max_connections) problems.clear(LOWERED);
  else problems.raise({ ...LOWERED, cure }, { max_connections });
}
