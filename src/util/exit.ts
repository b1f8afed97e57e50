import { systemClock, waitUntil } from './clock.js';
import { StartError, ignore, isLostWorkingDir, messageOf } from './errors.js';

/** How long the exit waits for output that nothing is reading. */
const OUTPUT_FLUSH_MS = 500;

/** Runs a command, and exits with its code. A StartError is printed without a stack, and exits 1. */
export async function runAndExit(program: string, command: () => Promise<number>): Promise<never> {
  const outputs = [process.stdout, process.stderr];
  for (const output of outputs) output.on('error', ignore);
  const exitCode = await command().catch((error: unknown) => {
    if (!(error instanceof StartError || isLostWorkingDir(error))) throw error;
    console.error(`${program}: ${messageOf(error)}`);
    return 1;
  });
  await waitUntil(systemClock, OUTPUT_FLUSH_MS, () => outputs.every((out) => !out.writableLength));
  process.exit(exitCode);
}
