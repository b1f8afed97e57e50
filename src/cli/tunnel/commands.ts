// Declares share, join and invite. Their code is imported when one of them runs.
import type { Command } from 'commander';
import { StartError } from '../../util/errors.js';
import { runAndExit } from '../../util/exit.js';
import { PROGRAM } from '../../version.js';
import type { InviteFlags } from './invite.js';
import type { JoinFlags } from './join.js';
import type { ShareFlags } from './share.js';
import { onStop } from './signals.js';

const collect = (value: string, earlier: readonly string[] = []): string[] => [...earlier, value];
const examples = (...lines: string[]): string =>
  ['\nExamples:', ...lines.map((line) => `  ${PROGRAM} ${line}`)].join('\n');

/** An invite is a secret, and a slip can put one in any argument that an error would quote. */
const withoutInvites = (text: string): string =>
  text.replace(/nodera:(?!\/\/$)\/[^\s']*(\s+[0-9a-f]{4,}\b)*/gi, '<an invite>');
const OUTPUT = {
  outputError: (text: string, write: (text: string) => void) => write(withoutInvites(text)),
};

const runCommand = (command: () => Promise<number>): Promise<never> =>
  runAndExit(PROGRAM, () =>
    command().catch((error: unknown) => {
      throw error instanceof StartError ? new StartError(withoutInvites(error.message)) : error;
    }),
  );

const withCommonOptions = (command: Command, others: string): Command =>
  command
    .configureOutput(OUTPUT)
    .option('--no-direct', `stay on the relay, and tell ${others} none of your addresses`)
    .option('--proxy <url>', 'reach relays only through this http://, https:// or socks5:// proxy')
    .option('--wait', 'keep trying at the start, rather than exit 1')
    .option('--hold <duration>', 'how long open connections wait for a path', '1h');

/** The arguments may hold an invite or a proxy's password, so they are taken out of the process list. */
function hideArguments(command: string): void {
  process.title = `${PROGRAM} ${command}`;
}

export function addTunnelCommands(program: Command): void {
  const share = program
    .command('share')
    .description('offer TCP and UDP services through a relay, and print an invite')
    .usage('<service...> --relay <route...> [options]')
    .argument('[service...]', '[host:]port[-port][/udp]; the host defaults to this machine')
    .requiredOption(
      '--relay <route...>',
      'relays as host[:port] or wss://host, in order of preference',
    )
    .option('--key <file>', 'keep the key and the guests here, so that invites stay the same')
    .option('--extend', "let the key file's invites open services that it has not recorded")
    .option('--network <uuid>', "one of a private relay's allowed_network_ids")
    .addHelpText(
      'after',
      examples('share 25565 24454/udp --relay relay.example.org --key minecraft.key'),
    );
  withCommonOptions(share, 'guests').action((services: string[], flags: ShareFlags) => {
    if (flags.proxy !== undefined) hideArguments('share');
    const stopped = onStop(false);
    return runCommand(async () =>
      (await import('./share.js')).shareCommand(services, flags, stopped),
    );
  });

  const join = program
    .command('join')
    .description('make shared services reachable on this machine')
    .usage('<invite> | --invite-file <file> [options]')
    .argument('[invite...]', 'the line that share or "invite add" printed')
    .option('--invite-file <file>', 'read the invite from this file, or from standard input with -')
    .option(
      '--listen <where>',
      '[host:]port for the first port, or as 24454/udp=[host:]port for any',
      collect,
    )
    .option('--only <port>', 'open only this shared port; it may be repeated', collect)
    .option('--stdio', "carry one connection on standard input and output, for ssh's ProxyCommand")
    .addHelpText(
      'after',
      examples(
        'join nodera://relay.example.org:25601/01…',
        'join --invite-file home.txt --listen 2222',
      ),
    );
  withCommonOptions(join, 'the host').action((words: string[], flags: JoinFlags) => {
    hideArguments('join');
    const stopped = onStop(flags.stdio === true);
    return runCommand(async () => (await import('./join.js')).joinCommand(words, flags, stopped));
  });

  addInviteCommands(
    program
      .command('invite')
      .configureOutput(OUTPUT)
      .description('give each guest of a share an invite of their own'),
  );
}

function addInviteCommands(invite: Command): void {
  const verb = (usage: string, description: string): Command =>
    invite
      .command(usage)
      .description(description)
      .allowExcessArguments(false)
      .option('--key <file>', "the share's key file");
  const run = (name: 'add' | 'list' | 'remove', command: Command) =>
    runCommand(async () => {
      const verbs = await import('./invite.js');
      await verbs[name](command.optsWithGlobals<InviteFlags>(), command.args[0] ?? '');
      return 0;
    });
  invite
    .option('--key <file>', "the share's key file")
    .addHelpText(
      'after',
      examples(
        'invite add ana --for 8h --key minecraft.key',
        'invite remove ana --key minecraft.key',
      ),
    );
  verb('add <name>', 'print a new invite, which works at once')
    .option('--for <duration>', 'end it after this long, as in 8h or 7d')
    .action((_name, _flags, command: Command) => run('add', command));
  verb('list', "show each guest's name, address and end")
    .option('--json', 'print JSON')
    .action((_flags, command: Command) => run('list', command));
  verb('remove <name>', 'shut a guest out, and reset their connections').action(
    (_name, _flags, command: Command) => run('remove', command),
  );
}
