// Stands in for certbot, which needs Let's Encrypt. It keeps its files as certbot does, and runs no hook.
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { selfSigned } from '../support/certificate.js';

/** Each run issues the next certificate for the name in its last argument. */
const SCRIPT = `#!/bin/sh -e
for name; do :; done
mkdir -p /etc/letsencrypt
cd /etc/letsencrypt
mkdir -p -m 700 live archive
mkdir -p live/$name archive/$name
serial=$(($(ls archive/$name | wc -l) / 2 + 1))
install -m 600 /mnt/certbot/$serial/privkey.pem archive/$name/privkey$serial.pem
install -m 644 /mnt/certbot/$serial/fullchain.pem archive/$name/fullchain$serial.pem
for kind in privkey fullchain; do
  rm -f live/$name/$kind.pem
  ln -s ../../archive/$name/$kind$serial.pem live/$name/$kind.pem
done
`;

/** Adds `certbot/` to the container's files: the program, and two pairs for `name`, in `1/` and `2/`. */
export async function addCertbot(files, name) {
  for (const serial of ['1', '2']) {
    mkdirSync(join(files, 'certbot', serial), { recursive: true });
    await selfSigned(join(files, 'certbot', serial), `DNS:${name}`);
  }
  writeFileSync(join(files, 'certbot/certbot'), SCRIPT, { mode: 0o755 });
}
