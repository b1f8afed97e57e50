// Reads and checks a certificate chain and its key. It needs no TLS code.
import { X509Certificate, createPrivateKey } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { DAY_MS } from '../../util/clock.js';
import { StartError, messageOf } from '../../util/errors.js';

/** A certificate that ends within this time should have been renewed. */
export const ENDS_SOON_MS = 14 * DAY_MS;
const MIN_RSA_BITS = 2048;

export interface KeyPair {
  readonly cert: string;
  readonly key: string;
  readonly endsMs: number;
}

/** Throws a StartError that names the setting at fault. */
export function readKeyPair(certFile: string, keyFile: string): KeyPair {
  const chain = readPem(certFile, 'tls_cert_file', 'certificate', (text) => {
    const [first = '', ...others] =
      text.match(/-----BEGIN CERTIFICATE[^]*?(END CERTIFICATE-----|$)/g) ?? [];
    return [new X509Certificate(first), ...others.map((pem) => new X509Certificate(pem))] as const;
  });
  const key = readPem(keyFile, 'tls_key_file', 'private key without a password', (text) =>
    // With a passphrase given, OpenSSL does not prompt for one.
    createPrivateKey({ key: text, passphrase: '' }),
  );
  const [own] = chain;
  if (!own.checkPrivateKey(key))
    throw new StartError(
      `${keyFile} is not the key of the first certificate in ${certFile}`,
      'tls_key_file',
    );
  if ((key.asymmetricKeyDetails?.modulusLength ?? MIN_RSA_BITS) < MIN_RSA_BITS)
    throw new StartError(`${keyFile} has fewer than ${MIN_RSA_BITS} bits`, 'tls_key_file');
  return {
    cert: chain.join(''),
    key: key.export({ type: 'pkcs8', format: 'pem' }).toString(),
    endsMs: Date.parse(own.validTo),
  };
}

function readPem<T>(path: string, setting: string, what: string, parse: (text: string) => T) {
  let text: string;
  try {
    text = readFileSync(path, 'utf8');
  } catch (error) {
    throw new StartError(`cannot read ${path}: ${messageOf(error)}`, setting);
  }
  try {
    return parse(text.replace(/\s*\n\s*/g, '\n').trim());
  } catch {
    throw new StartError(`${path} does not hold a whole ${what}, as PEM`, setting);
  }
}
