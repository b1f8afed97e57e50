// The Unix socket by which commands reach the running relay. Each request and each reply is a line of JSON.
import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { createInterface } from 'node:readline';
import { z } from 'zod';
import { listenPrivately, openSocketFolder } from '../../net/unix-socket.js';
import { StartError, ignore, messageOf } from '../../util/errors.js';
import type { Context } from '../context.js';
import { VERBS, type Verb } from './verbs.js';

const SOCKET_FILE = 'control.sock';

const request = z.object({ verb: z.enum(Object.keys(VERBS) as Verb[]), argument: z.string() });
type Reply = { readonly text: string } | { readonly error: string };

const linesOf = (socket: Socket): AsyncIterableIterator<string> =>
  createInterface({ input: socket }).on('error', ignore)[Symbol.asyncIterator]();

async function answer(context: Context, line: string, ended: AbortSignal): Promise<Reply> {
  try {
    const { verb, argument } = request.parse(JSON.parse(line));
    const text = await VERBS[verb](context, argument, ended);
    if (text) context.activity.log.info({ verb, argument }, 'a command has run');
    return { text };
  } catch (error) {
    if (!(error instanceof StartError)) context.activity.failed('command', error);
    return { error: messageOf(error) };
  }
}

async function serve(context: Context, socket: Socket): Promise<void> {
  const ended = new AbortController();
  socket.on('close', () => ended.abort());
  for await (const line of linesOf(socket))
    socket.write(`${JSON.stringify(await answer(context, line, ended.signal))}\n`);
  socket.end();
}

/** Resolves to a function that closes the socket. If it cannot be created, the relay warns and runs without it. */
export function serveControl(context: Context): Promise<() => Promise<void>> {
  const onSocket = (socket: Socket): void => void serve(context, socket).catch(ignore);
  return listenPrivately(context.settings.data_dir, SOCKET_FILE, onSocket).catch(
    (error: unknown) => {
      const detail = { cause: messageOf(error) };
      context.activity.log.warn(
        detail,
        'commands such as backup work only while this relay is stopped',
      );
      return () => Promise.resolve();
    },
  );
}

export interface RunningRelay {
  ask(verb: Verb, argument?: string): Promise<string>;
  close(): void;
}

/** Rejects if no relay listens in that folder. */
export async function connectToRelay(dir: string): Promise<RunningRelay> {
  const folder = await openSocketFolder(dir);
  let socket: Socket;
  try {
    socket = connect(folder.pathOf(SOCKET_FILE)).on('error', ignore);
    await once(socket, 'connect');
  } finally {
    await folder.close();
  }
  const lines = linesOf(socket);
  return {
    async ask(verb, argument = '') {
      socket.write(`${JSON.stringify({ verb, argument })}\n`);
      const line = await lines.next().catch(() => undefined);
      if (!line || line.done) throw new StartError('the relay stopped meanwhile: run this again');
      const reply = JSON.parse(line.value) as Reply;
      if ('error' in reply) throw new StartError(reply.error);
      return reply.text;
    },
    close: () => socket.destroy(),
  };
}
