import type { Link, Observer } from '../../tunnel/events.js';
import { printable, size } from '../../util/text.js';

const REDRAW_MS = 500;
/** The round trip on a new path is known after this long. */
const SETTLE_MS = 300;
const REPEAT_MS = 10_000;
const CLEAR_LINE = '\r\x1b[K';

/** Shows who is connected, on standard error: as a live line on a terminal, and one line per change elsewhere. */
export class TunnelStatus implements Observer {
  readonly #role: 'host' | 'guest';
  readonly #links = new Set<Link>();
  readonly #redraws = process.stderr.isTTY ? setInterval(() => this.#draw(), REDRAW_MS) : undefined;
  /** When each recent notice was printed. */
  readonly #recent = new Map<string, number>();
  #isStopped = false;

  /** `role` is that of the other ends. */
  constructor(role: 'host' | 'guest') {
    this.#role = role;
  }

  linked(link: Link): void {
    const { stream } = link;
    let shownPath = '';
    const showPath = (): void => {
      // A new circuit through the same relay is not reported.
      if (stream.destroyed || pathOf(link) === shownPath) return;
      shownPath = pathOf(link);
      this.#tell(this.#describe(link));
    };
    const showSoon = (): void => void setTimeout(showPath, SETTLE_MS);
    this.#links.add(link);
    stream.on('path', showSoon).on('close', () => {
      this.#links.delete(link);
      const isLeaving =
        !stream.errored || (stream.errored as { reason?: string }).reason === 'reset';
      this.#tell(
        `${this.#nameOf(link)}: ${isLeaving ? 'left' : `lost (${stream.errored.message})`}, ${bytesOf(link)}`,
      );
    });
    showSoon();
  }

  /** A notice that was printed a moment ago is left out. */
  notice(text: string): void {
    const atMs = performance.now();
    for (const [old, printedMs] of this.#recent)
      if (printedMs + REPEAT_MS <= atMs) this.#recent.delete(old);
    if (this.#recent.has(text)) return;
    this.#recent.set(text, atMs);
    this.#tell(text);
  }

  #tell(text: string): void {
    if (!this.#isStopped) this.print(process.stderr, printable(text));
  }

  /** Prints a line above the live one. */
  print(output: NodeJS.WriteStream, line: string): void {
    if (this.#redraws) process.stderr.write(CLEAR_LINE);
    output.write(`${line}\n`);
    this.#draw();
  }

  stop(): void {
    this.#isStopped = true;
    clearInterval(this.#redraws);
    if (this.#redraws) process.stderr.write(CLEAR_LINE);
  }

  #draw(): void {
    if (!this.#redraws) return;
    const parts = [...this.#links].map((link) => this.#describe(link));
    const count = parts.length > 1 ? `${parts.length} guests | ` : '';
    const line = count + (parts.join(' | ') || `no ${this.#role} is connected`);
    process.stderr.write(CLEAR_LINE + printable(line).slice(0, (process.stderr.columns || 80) - 1));
  }

  /** The id tells apart the people who share one invite. */
  #nameOf({ stream, guest }: Link): string {
    return [this.#role, guest, stream.remote.id.slice(0, 8)].filter(Boolean).join(' ');
  }

  #describe(link: Link): string {
    const ms = link.stream.roundTripMs;
    const roundTrip = ms === undefined ? [] : [`${ms.toFixed(ms < 10 ? 1 : 0)} ms`];
    const parts = [
      pathOf(link),
      ...roundTrip,
      bytesOf(link),
      `${link.multiplexer.substreams.length} open`,
    ];
    return `${this.#nameOf(link)}: ${parts.join(', ')}`;
  }
}

function pathOf({ stream: { route, direct } }: Link): string {
  if (route === undefined) return 'no path';
  return direct ? `direct ${route}` : `via ${route}`;
}

const bytesOf = ({ stream }: Link): string =>
  `${size(stream.bytesRead)} in, ${size(stream.bytesWritten)} out`;
