import { closeSync, openSync } from 'node:fs';
import { devNull } from 'node:os';
import { Duplex } from 'node:stream';

/** Standard input and output, as one socket with a half-close. */
export class StdioSocket extends Duplex {
  constructor() {
    super({ highWaterMark: 1 });
    process.stdin.on('data', (chunk) => this.push(chunk) || process.stdin.pause());
    process.stdin.on('end', () => this.push(null)).on('error', (error) => this.destroy(error));
  }

  /** A reset right behind the other side's end destroys a socket without an error. */
  get hasEndedCleanly(): boolean {
    return !this.errored && this.readableEnded && this.writableFinished;
  }

  resetAndDestroy(): void {
    this.destroy(new Error('the connection was reset'));
  }

  override _read(): void {
    process.stdin.resume();
  }

  override _write(chunk: Buffer, _encoding: string, done: (error?: Error | null) => void): void {
    if (chunk.length > 0) process.stdout.write(chunk, done);
    else done();
  }

  /** Node never closes standard output, so its reader would not see the end. The null device takes its place. */
  override _final(done: () => void): void {
    if (process.stdin.isTTY) {
      // Someone at a terminal does not expect to have to end their side too.
      process.stdin.removeAllListeners('data');
      this.push(null);
    } else {
      closeSync(1);
      openSync(devNull, 'w');
    }
    done();
  }
}
