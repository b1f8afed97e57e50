import { ENDS_SOON_MS, readKeyPair } from '../net/transport/key-pair.js';
import type { Core } from '../services/service.js';
import { every, type Timer } from '../util/clock.js';
import { messageOf } from '../util/errors.js';
import type { Settings } from './settings.js';

const CHECK_MS = 30_000;
export const UNUSABLE = {
  code: 'certificate-unusable',
  text: 'the TLS files cannot be used, so those that were read before stay in use',
  cure: 'Check tls_cert_file and tls_key_file, and that the daemon may read them.',
  isError: true,
} as const;
const ENDING = {
  code: 'certificate-ending',
  cure: 'Renew it, and see why that did not happen by itself. The new files need no restart.',
};

/** Gives the server the certificate in the settings' files, and each renewal of it. */
export class CertificateWatch {
  readonly #core: Core;
  readonly #settings: Settings;
  #timer: Timer | undefined;

  constructor(core: Core, settings: Settings) {
    this.#core = core;
    this.#settings = settings;
  }

  /** Throws a StartError if the files cannot be used. */
  start(): void {
    this.#read();
    this.#reportEnd();
    this.#timer = every(this.#core.clock, CHECK_MS, () => this.reload());
  }

  reload(): void {
    const { problems } = this.#core;
    try {
      this.#read();
      problems.clear(UNUSABLE, 'the TLS files can be used again');
    } catch (error) {
      problems.raise({ ...UNUSABLE, cause: messageOf(error) });
    }
    this.#reportEnd();
  }

  stop(): void {
    this.#timer?.cancel();
  }

  #read(): void {
    const { tls_cert_file: certFile, tls_key_file: keyFile } = this.#settings;
    const { upgrades } = this.#core.server;
    const pair = certFile === '' ? undefined : readKeyPair(certFile, keyFile);
    if (pair?.cert === upgrades.keyPair?.cert) return;
    upgrades.keyPair = pair;
    if (pair) this.#core.log.info({ until: new Date(pair.endsMs) }, 'certificate loaded');
  }

  #reportEnd(): void {
    const { server, clock, problems } = this.#core;
    const endsMs = server.upgrades.keyPair?.endsMs ?? Infinity;
    const leftMs = endsMs - clock.wallMs();
    if (leftMs > ENDS_SOON_MS) {
      problems.clear(ENDING);
      return;
    }
    const text = leftMs > 0 ? 'the TLS certificate ends soon' : 'the TLS certificate has ended';
    problems.raise({
      ...ENDING,
      text,
      cause: `it is valid until ${new Date(endsMs).toISOString()}`,
    });
  }
}
