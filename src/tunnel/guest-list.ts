import { timingSafeEqual } from 'node:crypto';
import { every, type Clock, type Timer } from '../util/clock.js';
import { messageOf } from '../util/errors.js';
import type { Observer } from './events.js';
import { currentGuests, type Guest, type ShareState } from './guests.js';
import type { KeyFile } from './key-file.js';

const CHECK_MS = 500;

/** The guests of a running share. It follows the key file, which `invite` changes from another process. */
export class GuestList {
  readonly #clock: Clock;
  readonly #file: KeyFile | undefined;
  readonly #observer: Observer;
  #state: ShareState;
  #version = '';
  #reading: Promise<void> | undefined;
  #timer: Timer | undefined;

  constructor(clock: Clock, state: ShareState, file: KeyFile | undefined, observer: Observer) {
    this.#clock = clock;
    this.#state = state;
    this.#file = file;
    this.#observer = observer;
  }

  get current(): Guest[] {
    return currentGuests(this.#state, this.#clock.wallMs());
  }

  /** Calls `check` twice a second, after it has read any change. */
  watch(check: () => void): void {
    this.#timer = every(this.#clock, CHECK_MS, () => void this.refresh().then(check));
  }

  stop(): void {
    this.#timer?.cancel();
  }

  withSecret(token: Buffer): Guest | undefined {
    return this.current.find(
      ({ secret }) => token.length === secret.length && timingSafeEqual(token, secret),
    );
  }

  refresh(): Promise<void> {
    return (this.#reading ??= this.#read().finally(() => (this.#reading = undefined)));
  }

  async #read(): Promise<void> {
    const file = this.#file;
    const version = await file?.version().catch(messageOf);
    if (!file || version === undefined || version === this.#version) return;
    this.#version = version;
    try {
      const state = await file.read();
      if (state?.identity.id !== this.#state.identity.id)
        throw new Error(`${file.path} is gone, or holds another key`);
      this.#state = state;
    } catch (error) {
      this.#observer.notice(`the guests stay as they were: ${messageOf(error)}`);
      // A lack of descriptors passes, so the read is tried again.
      if (/EMFILE|ENFILE/.test(messageOf(error))) this.#version = '';
    }
  }
}
