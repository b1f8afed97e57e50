// The invite command. A running share follows its key file, so this only changes that.
import { parseFlag } from '../../settings/load.js';
import { seconds } from '../../settings/units.js';
import {
  GUEST_NAME,
  currentGuests,
  guestNamed,
  inviteOf,
  withGuest,
  type ShareState,
} from '../../tunnel/guests.js';
import { formatInvite } from '../../tunnel/invite.js';
import { KeyFile } from '../../tunnel/key-file.js';
import { StartError, messageOf } from '../../util/errors.js';
import { dateTime, duration } from '../../util/text.js';
import { table } from '../admin/table.js';
import { loopbackWarning } from './share.js';

export interface InviteFlags {
  readonly key?: string;
  readonly for?: string;
  readonly json?: true;
}

async function openKeyFile({ key }: InviteFlags): Promise<{ file: KeyFile; state: ShareState }> {
  if (key === undefined) throw new StartError("invite needs --key, with the share's key file");
  const file = await KeyFile.open(key);
  const state = await file.read();
  if (!state)
    throw new StartError(`${file.path} has not been made yet: run share with --key ${key} first`);
  return { file, state };
}

async function change(
  flags: InviteFlags,
  name: string,
  edit: (state: ShareState) => ShareState,
): Promise<ShareState> {
  if (!GUEST_NAME.test(name)) throw new StartError('a name is 1 to 32 letters, digits, - or _');
  const { file, state } = await openKeyFile(flags);
  return file
    .update((latest) => edit(latest ?? state))
    .catch((error: unknown) => {
      throw error instanceof StartError
        ? error
        : new StartError(`cannot write ${file.path}: ${messageOf(error)}`);
    });
}

export async function add(flags: InviteFlags, name: string): Promise<void> {
  const forMs =
    flags.for === undefined ? Infinity : 1000 * parseFlag('--for', seconds(1), flags.for);
  const state = await change(flags, name, (old) =>
    withGuest(old, name, Date.now() + forMs, Date.now()),
  );
  console.log(formatInvite(inviteOf(state, state.guests.at(-1)?.secret)));
  if (forMs < Infinity)
    console.error(`It ends in ${duration(forMs / 1000)}, on ${dateTime(Date.now() + forMs)}.`);
  for (const line of loopbackWarning(state.relays)) console.error(line);
}

export async function remove(flags: InviteFlags, name: string): Promise<void> {
  await change(flags, name, (state) => {
    const guest = guestNamed(state.guests, name);
    if (!guest) throw new StartError(`${name} is not a guest. "invite list" shows who is`);
    return { ...state, guests: state.guests.filter((other) => other !== guest) };
  });
  console.error(`${name} is shut out.`);
}

export async function list(flags: InviteFlags): Promise<void> {
  const { state } = await openKeyFile(flags);
  const rows = currentGuests(state, Date.now()).map(({ name, address, untilMs }) => ({
    name,
    address,
    until: untilMs === Infinity ? null : new Date(untilMs).toISOString(),
  }));
  const lines = table(rows, Infinity, 'There is no guest.', [
    ['NAME', (row) => row.name],
    ['ADDRESS', (row) => row.address],
    ['UNTIL', (row) => (row.until === null ? 'no end' : dateTime(row.until))],
  ]);
  console.log(flags.json ? JSON.stringify(rows) : lines.join('\n'));
}
