import { createReadStream } from 'node:fs';
import { formatEndpoint } from '../../net/endpoint.js';
import { causeOf } from '../../tunnel/causes.js';
import { MAX_INVITE_BYTES, parseInvite, type Invite } from '../../tunnel/invite.js';
import { Join } from '../../tunnel/join.js';
import { parseChoices, planPlaces, type ListenChoices } from '../../tunnel/listen-plan.js';
import { LocalPorts } from '../../tunnel/local-ports.js';
import { isUdp, suffixOf } from '../../tunnel/services.js';
import { StartError } from '../../util/errors.js';
import { printable } from '../../util/text.js';
import { PROGRAM } from '../../version.js';
import { explained, runUntil, tunnelOptionsOf, type CommonFlags } from './running.js';
import { TunnelStatus } from './status.js';
import { StdioFailure } from './stdio-failure.js';
import { StdioSocket } from './stdio.js';

export interface JoinFlags extends CommonFlags {
  readonly inviteFile?: string;
  readonly listen?: string[];
  readonly only?: string[];
  readonly stdio?: true;
}

export async function joinCommand(
  words: readonly string[],
  flags: JoinFlags,
  stopped: Promise<void>,
): Promise<number> {
  const { inviteFile, listen = [], only = [], stdio } = flags;
  const given = words.join('');
  if (words.slice(1).some((word) => /^[\d-]+\/(udp|tcp)$/i.test(word)))
    throw new StartError('each port needs its own --only or --listen');
  if ((given === '') === (inviteFile === undefined))
    throw new StartError('join needs either an invite or --invite-file');
  if (stdio && listen.length > 0)
    throw new StartError('--stdio listens nowhere, so it takes no --listen');
  if (stdio && inviteFile === '-')
    throw new StartError('with --stdio, standard input cannot also hold the invite');
  const choices = parseChoices(listen, only);
  const text =
    inviteFile === undefined ? given : await Promise.race([readInvite(inviteFile), stopped]);
  if (text === undefined) return 0;
  return (stdio ? carryStdio : listenLocally)(parseInvite(text), flags, choices, stopped);
}

async function readInvite(path: string): Promise<string> {
  let bytes = Buffer.alloc(0);
  try {
    for await (const chunk of path === '-' ? process.stdin : createReadStream(path)) {
      bytes = Buffer.concat([bytes, chunk as Buffer]);
      if (bytes.length > 2 * MAX_INVITE_BYTES) break;
    }
  } catch (error) {
    const name = /nodera:/i.test(path) ? 'that file: --invite-file takes the name of one' : path;
    throw new StartError(`cannot read ${name} (${(error as NodeJS.ErrnoException).code ?? ''})`);
  }
  // Windows PowerShell redirects output as UTF-16.
  return new TextDecoder(bytes[0] === 0xff ? 'utf-16le' : 'utf-8').decode(bytes);
}

const call = (join: Join, { relays }: Invite) =>
  join.start().catch(explained(`cannot reach the host through ${relays.join(' or ')}`));

function listenLocally(
  invite: Invite,
  flags: JoinFlags,
  choices: ListenChoices,
  stopped: Promise<void>,
): Promise<number> {
  const status = new TunnelStatus('host');
  const join = new Join({ ...tunnelOptionsOf(flags, status), invite });
  const ports = new LocalPorts(join, invite.secret);
  async function work(): Promise<void> {
    const offer = await call(join, invite);
    const places = await ports.open(planPlaces(offer.ports, choices), offer);
    const lines = places.map(
      (place) => `${PROGRAM}: listening on ${formatEndpoint(place)}${suffixOf(place.shared)}`,
    );
    status.print(process.stdout, lines.join('\n'));
    await join.stayLinked().catch(explained('the tunnel has closed'));
  }
  return runUntil(stopped, work(), () => {
    status.stop();
    ports.close();
    return join.close();
  });
}

function carryStdio(
  invite: Invite,
  flags: JoinFlags,
  choices: ListenChoices,
  stopped: Promise<void>,
): Promise<number> {
  const failure = new StdioFailure();
  const join = new Join({ ...tunnelOptionsOf(flags, failure), invite });
  async function work(): Promise<void> {
    const { ports } = await call(join, invite);
    const place = planPlaces(ports, choices).find(({ shared }) => !isUdp(shared));
    if (!place) throw new StartError('--stdio needs a TCP service');
    const socket = new StdioSocket();
    join.stayLinked().catch((error: unknown) => failure.notice(causeOf(error)));
    join.carry(socket, place.shared);
    await new Promise((resolve) => socket.once('close', resolve));
    if (!socket.hasEndedCleanly)
      throw new StartError(`the connection has failed: ${printable(await failure.cause())}`);
    await join.finish().catch(explained('the last bytes may not have arrived'));
  }
  return runUntil(stopped, work(), () => join.close());
}
