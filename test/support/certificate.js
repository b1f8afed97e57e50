import { join } from 'node:path';
import { execute } from './binary.js';

/** Makes a self-signed certificate in `dir`, and gives the paths of it and its key. */
export async function selfSigned(dir, name = 'IP:127.0.0.1', days = 30) {
  const cert = join(dir, 'fullchain.pem');
  const key = join(dir, 'privkey.pem');
  const request = `req -x509 -newkey rsa:2048 -nodes -days ${days} -subj /CN=test -addext subjectAltName=${name}`;
  await execute('openssl', [...request.split(' '), '-keyout', key, '-out', cert]);
  return { cert, key };
}
