import { generateKeyPairSync, randomBytes, sign } from 'node:crypto';
import { encodePeerRecord, encodeServiceRecord } from '#dist/wire/records.js';

export const newId = () => randomBytes(16).toString('hex');
export const newNamespace = (genesisBytes = 32) => randomBytes(16 + genesisBytes).toString('hex');

/** Signs with OpenSSL, which is quick enough for thousands of records. */
export function newSigner(id = newId()) {
  const keys = generateKeyPairSync('ed25519', {
    publicKeyEncoding: { type: 'spki', format: 'der' },
  });
  return {
    id,
    publicKey: keys.publicKey,
    sign: (record) => ({ record, signature: sign(null, record, keys.privateKey) }),
  };
}

export const CAPABILITIES = {
  cores: 2,
  memoryBytes: 1n << 32n,
  latencyMs: 20,
  reliability: 0.5,
  maxPrimaryRegions: 1,
  maxValidatorRegions: 2,
  acceptsWorker: true,
  roles: [1, 4],
};

export function signedPeer(signer, namespace, { issuedAtMs = Date.now(), ...rest } = {}) {
  return signer.sign(
    encodePeerRecord({
      namespace,
      id: signer.id,
      publicKey: signer.publicKey,
      event: 'register',
      candidates: [
        { kind: 'host', address: '192.0.2.10:25566', priority: 100 },
        { kind: 'relay', address: '198.51.100.7:25601', priority: 1 },
      ],
      capabilities: CAPABILITIES,
      issuedAtMs,
      expiresAtMs: issuedAtMs + 3_600_000,
      ...rest,
    }),
  );
}

export function signedService(signer, { issuedAtMs = Date.now(), ...rest } = {}) {
  return signer.sign(
    encodeServiceRecord({
      id: signer.id,
      publicKey: signer.publicKey,
      kind: 'rendezvous',
      lifecycle: 'serving',
      networkId: '0'.repeat(32),
      routes: ['relay.example:1'],
      version: '1.0.0',
      activeSessions: 0,
      maxSessions: 0,
      activeCircuits: 0,
      maxCircuits: 0,
      rejectedLastWindow: 0,
      issuedAtMs,
      expiresAtMs: issuedAtMs + 300_000,
      drainDeadlineMs: 0,
      ...rest,
    }),
  );
}

export function entry(route, { signer = newSigner(), score, ...record } = {}) {
  const base = { availability: 500, rttP50Ms: 20, rttP95Ms: 40, capacity: 1000, freshness: 1000 };
  return {
    ...signedService(signer, { routes: [route], ...record }),
    score: { ...base, reporters: 1, composite: 0, ...score },
  };
}
