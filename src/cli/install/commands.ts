import type { Command } from 'commander';
import type { Choose } from '../choose.js';

export function addInstallCommands(_program: Command, _choose: Choose): void {}
