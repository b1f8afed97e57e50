// TLS carries a key in a certificate. Peers check only the key, so this is the smallest one that parses.
import type { Identity } from '../../wire/identity.js';
import { hexBytes } from '../../wire/ids.js';

const SEQUENCE = 0x30;
const BIT_STRING = 0x03;
const UTC_TIME = 0x17;
const SERIAL_NUMBER = hexBytes('020101');
const ED25519 = hexBytes('300506032b6570');
/** CN=nodera */
const NAME = hexBytes('3011310f300d06035504030c066e6f64657261');

/** Encodes a DER value of under 256 bytes. */
function der(tag: number, ...parts: Buffer[]): Buffer {
  const body = Buffer.concat(parts);
  const length = body.length < 0x80 ? [body.length] : [0x81, body.length];
  return Buffer.concat([Buffer.of(tag, ...length), body]);
}

const pem = (label: string, bytes: Buffer): string =>
  `-----BEGIN ${label}-----\n${bytes.toString('base64').replace(/.{1,64}/g, '$&\n')}-----END ${label}-----\n`;

export function credentialsOf(identity: Identity): { key: string; cert: string } {
  const times = ['700101000000Z', '491231235959Z'].map((time) => der(UTC_TIME, Buffer.from(time)));
  const body = der(
    SEQUENCE,
    SERIAL_NUMBER,
    ED25519,
    NAME,
    der(SEQUENCE, ...times),
    NAME,
    identity.publicKey,
  );
  const signature = der(BIT_STRING, Buffer.of(0), identity.sign(body).signature);
  return {
    key: pem('PRIVATE KEY', identity.toPkcs8()),
    cert: pem('CERTIFICATE', der(SEQUENCE, body, ED25519, signature)),
  };
}
