// Who may use a share: each guest has a name, a secret, and an address from which services see them come.
import { randomBytes } from 'node:crypto';
import { StartError } from '../util/errors.js';
import type { Identity } from '../wire/identity.js';
import { SECRET_BYTES, genesisHashOf, type Invite } from './invite.js';

/** The guest whose invite `share` prints. */
export const EVERYONE = 'everyone';
export const GUEST_NAME = /^[\w-]{1,32}$/;
const MAX_GUESTS = 1000;

export interface Guest {
  readonly name: string;
  readonly secret: Buffer;
  readonly address: string;
  /** Infinity if the invite does not end. */
  readonly untilMs: number;
}

/** All that a host keeps from start to start. */
export interface ShareState {
  readonly identity: Identity;
  readonly networkId: string;
  readonly relays: readonly string[];
  /** Every service that its invites have been allowed to open, in canonical form. */
  readonly services: readonly string[];
  readonly guests: readonly Guest[];
}

/** It comes from the key, so an invite that release 1.0.0 made with that key stays valid. */
const firstSecretOf = (identity: Identity): Buffer =>
  identity.derive('tunnel secret').subarray(0, SECRET_BYTES);

export const firstGuestOf = (identity: Identity): Guest => ({
  name: EVERYONE,
  secret: firstSecretOf(identity),
  address: '127.0.0.1',
  untilMs: Infinity,
});

export const currentGuests = ({ guests }: ShareState, wallMs: number): Guest[] =>
  guests.filter(({ untilMs }) => untilMs > wallMs);

export const guestNamed = (guests: readonly Guest[], name: string): Guest | undefined =>
  guests.find((guest) => guest.name.toLowerCase() === name.toLowerCase());

/** All of a host's guests meet it in one world. */
export function inviteOf(
  { identity, relays, networkId }: ShareState,
  secret = firstSecretOf(identity),
): Invite {
  const { id, publicKey } = identity;
  return {
    relays,
    networkId,
    secret,
    id,
    publicKey,
    genesisHash: genesisHashOf(firstSecretOf(identity)),
  };
}

/** Also drops the guests whose time is over. */
export function withGuest(
  state: ShareState,
  given: string,
  untilMs: number,
  wallMs: number,
): ShareState {
  const guests = currentGuests(state, wallMs);
  const name = given.toLowerCase() === EVERYONE ? EVERYONE : given;
  if (guestNamed(guests, name))
    throw new StartError(
      `${name} is a guest already. For a new invite, run "invite remove ${name}" first`,
    );
  if (guests.length >= MAX_GUESTS) throw new StartError(`a share has ${MAX_GUESTS} guests at most`);
  const address = name === EVERYONE ? '127.0.0.1' : freeAddress(state.identity, name, guests);
  return {
    ...state,
    guests: [...guests, { name, secret: randomBytes(SECRET_BYTES), address, untilMs }],
  };
}

/** The address follows from the name, so a game's ban outlasts a new invite. It is never in 127.0.0.0/16. */
function freeAddress(identity: Identity, name: string, guests: readonly Guest[]): string {
  for (let tries = 0; ; tries++) {
    const bytes = identity.derive(`guest address ${tries} ${name.toLowerCase()}`).subarray(0, 3);
    const address = `127.${[...bytes].map((byte) => 1 + (byte % 254)).join('.')}`;
    if (!guests.some((guest) => guest.address === address)) return address;
  }
}
