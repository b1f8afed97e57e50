import { Identity } from '../../client/index.js';
import { isLoopback } from '../../net/address.js';
import { ROUTE_FORMS, distinctRoutes, isRoute, requireRoute } from '../../net/transport/route.js';
import type { Observer } from '../../tunnel/events.js';
import { GuestList } from '../../tunnel/guest-list.js';
import {
  EVERYONE,
  currentGuests,
  firstGuestOf,
  guestNamed,
  inviteOf,
  type ShareState,
} from '../../tunnel/guests.js';
import { TUNNEL_NETWORK, formatInvite } from '../../tunnel/invite.js';
import { KeyFile } from '../../tunnel/key-file.js';
import {
  canonicalService,
  formatService,
  parseService,
  parseServices,
} from '../../tunnel/services.js';
import { Share } from '../../tunnel/share.js';
import { StartError, messageOf } from '../../util/errors.js';
import { PROGRAM } from '../../version.js';
import { parseUuid } from '../../wire/ids.js';
import { explained, runUntil, tunnelOptionsOf, type CommonFlags } from './running.js';
import { TunnelStatus } from './status.js';

export interface ShareFlags extends CommonFlags {
  readonly relay: string[];
  readonly key?: string;
  readonly extend?: true;
  readonly network?: string;
}

/** What this start asks for. */
type Wanted = Pick<ShareState, 'networkId' | 'relays' | 'services'>;

export async function shareCommand(
  words: readonly string[],
  flags: ShareFlags,
  stopped: Promise<void>,
): Promise<number> {
  const { services, relays } = splitArguments(words, flags.relay);
  const networkId = parseUuid(flags.network ?? TUNNEL_NETWORK);
  if (!networkId) throw new StartError('--network takes a UUID');
  const status = new TunnelStatus('guest');
  const options = tunnelOptionsOf(flags, status);
  const wanted = { networkId, relays, services: services.map(canonicalService) };
  const keyFile = flags.key === undefined ? undefined : await KeyFile.open(flags.key);
  const unlock = await keyFile?.lockForShare();
  try {
    const recorded = keyFile && (await record(keyFile, wanted, flags.extend === true, status));
    const state = recorded ?? firstState(wanted, keyFile?.oldIdentity);
    const guests = new GuestList(options.clock, state, recorded && keyFile, status);
    const share = await Share.create({ ...options, services, state, guests });
    const work = share.start().then(
      () => {
        const everyone = guestNamed(guests.current, EVERYONE);
        if (everyone) status.print(process.stdout, formatInvite(inviteOf(state, everyone.secret)));
        const whom = everyone ? `whoever runs: ${PROGRAM} join <the invite>` : 'its named guests';
        status.notice(`sharing ${services.map(formatService).join(', ')} with ${whom}`);
        for (const line of loopbackWarning(relays)) status.notice(line);
        return stopped;
      },
      explained(`cannot share through ${relays.join(' or ')}`),
    );
    return await runUntil(stopped, work, () => {
      status.stop();
      return share.close();
    });
  } finally {
    status.stop();
    await unlock?.();
  }
}

export const loopbackWarning = (relays: readonly string[]): string[] =>
  relays.every((relay) => isLoopback(requireRoute(relay).host))
    ? [
        'this invite works only on this machine, because its relay is on loopback. For friends, give --relay a name or address that they can reach',
      ]
    : [];

/** --relay takes every word after it, so services that follow it are taken back. */
function splitArguments(words: readonly string[], afterRelay: readonly string[]) {
  const given = afterRelay.flatMap((list) => list.split(',')).filter((word) => word.trim());
  const isService = (word: string): boolean =>
    /^\d+-\d+$/.test(word) || (!isRoute(word) && parseService(word) !== undefined);
  const texts = [...words, ...given.slice(1).filter(isService)];
  const relays = given.filter((word, index) => index === 0 || !isService(word));
  if (texts.length === 0 && afterRelay.length > 1) texts.push(...relays.splice(-1));
  const services = parseServices(texts);
  if (services.length === 0) throw new StartError('share needs the port to share');
  if (relays.length === 0 || !relays.every(isRoute))
    throw new StartError(`--relay takes ${ROUTE_FORMS}, as in relay.example.org`);
  return { services, relays: distinctRoutes(relays) };
}

function firstState(wanted: Wanted, given = Identity.generate()): ShareState {
  const identity = given.withKeyId();
  return { ...wanted, identity, guests: [firstGuestOf(identity)] };
}

/** Resolves to undefined if the key is a bare identity, and no file can be made beside it. */
async function record(
  file: KeyFile,
  wanted: Wanted,
  extend: boolean,
  observer: Observer,
): Promise<ShareState | undefined> {
  const notices: string[] = [];
  const isNew = (await file.read()) === undefined;
  function change(state: ShareState | undefined): ShareState {
    if (!state) return firstState(wanted, file.oldIdentity);
    const added = wanted.services.filter((service) => !state.services.includes(service));
    const names = currentGuests(state, Date.now()).map(({ name }) => name);
    if (added.length > 0 && !extend) {
      throw new StartError(
        `the invites of ${file.path} were made for ${state.services.join(', ')}, and not for ${added.join(', ')}. ` +
          'Give --key another file, or add --extend to let its guests reach that too',
      );
    }
    if (added.length > 0)
      notices.push(
        `these guests can now reach ${added.join(', ')}: ${names.join(', ') || 'none yet'}`,
      );
    return { ...state, ...wanted, services: [...state.services, ...added] };
  }
  try {
    const state = await file.update(change);
    if (isNew && !file.oldIdentity) notices.push(`made the key file ${file.path}`);
    if (isNew && file.oldIdentity)
      notices.push(`the services and guests of this key are now kept in ${file.path}`);
    for (const notice of notices) observer.notice(notice);
    return state;
  } catch (error) {
    if (error instanceof StartError) throw error;
    const fault = `cannot write ${file.path}: ${messageOf(error)}`;
    if (!isNew || !file.oldIdentity) throw new StartError(fault);
    observer.notice(
      `${fault}. So the invite opens whatever is shared with this key, and there are no named guests`,
    );
    return undefined;
  }
}
