// Which paths may join a stream, and what a path that may not does to it.
import { once } from 'node:events';
import { Identity } from 'nodera-rendezvous';
import t from 'tap';
import { readFrame } from '#dist/client/handshake.js';
import { Encryption } from '#dist/client/stream/encryption.js';
import { encodeData } from '#dist/client/stream/frames.js';
import { decodeMessage, encodeMessage } from '#dist/client/stream/messages.js';
import { sized } from '#dist/wire/bytes.js';
import { newPipe } from '../../support/pipe.js';
import { inMemory } from '../../support/streams.js';

const [OWNER, STRANGER] = [Identity.generate(), Identity.generate()];

/** Proves `identity`'s key, and asks for path number `path` of the owner's stream. Its route is `name`. */
async function openPath(rig, identity, path, name = `path:${path}`) {
  const [near, far] = newPipe();
  rig.host.accept(far, { direct: false, route: name }).catch(() => far.destroy());
  const { socket } = await new Encryption(identity).asCaller(near, await readFrame(near));
  const hello = { stream: 'ab'.repeat(16), path, id: OWNER.id, token: '', received: 0 };
  socket.write(sized(encodeMessage({ type: 'hello', ...hello })));
  const reply = await readFrame(socket).then(decodeMessage, () => ({ type: 'closed' }));
  return { socket, answer: reply.reason ?? reply.type };
}

async function carries(rig, { socket }, stream) {
  socket.write(encodeData(0, [Buffer.from('words')]));
  return `${await rig.run(once(stream, 'data'))}` === 'words';
}

t.test('only the key that opened a stream can resume it', async (t) => {
  const rig = inMemory();
  await openPath(rig, OWNER, 0);
  const [stream] = rig.accepted;

  t.equal((await openPath(rig, STRANGER, 1)).answer, 'unknown-stream');
  t.equal(stream.route, 'path:0');

  const resumed = await openPath(rig, OWNER, 1);
  t.equal(resumed.answer, 'welcome');
  t.ok(await carries(rig, resumed, stream));
});

t.test('two keys that give their streams the same name get a stream each', async (t) => {
  const rig = inMemory();
  await openPath(rig, OWNER, 0);
  await openPath(rig, STRANGER, 0);
  t.strictSame(
    rig.accepted.map(({ remote }) => remote.publicKey),
    [OWNER.publicKey, STRANGER.publicKey],
  );
});

t.test('a path with an old or repeated number does not replace the newest', async (t) => {
  const rig = inMemory();
  await openPath(rig, OWNER, 0);
  const newest = await openPath(rig, OWNER, 2);
  const [stream] = rig.accepted;

  for (const path of [2, 1, 0])
    t.not((await openPath(rig, OWNER, path, 'late:1')).answer, 'welcome', `path ${path}`);
  t.equal(stream.route, 'path:2');
  t.equal(rig.accepted.length, 1);
  t.ok(await carries(rig, newest, stream));
});

t.test('a caller that keeps opening paths holds only a few of them', async (t) => {
  const rig = inMemory();
  const sockets = [];
  for (let path = 0; path < 20; path++)
    sockets.push((await openPath(rig, OWNER, path)).socket.resume());
  await rig.wait(100);

  const open = sockets.filter((socket) => !socket.readableEnded && !socket.destroyed);
  t.ok(open.length <= 8, `${open.length} are open`);
  t.equal(open.at(-1), sockets.at(-1));
});

t.test("a second process with the host's key does not end a stream that has a path", async (t) => {
  const rig = inMemory(() => ({ maxDurationMs: 2000 }));
  const [near, far] = await rig.open();
  near.on('error', () => {});

  rig.restartHost();
  await rig.wait(4000);
  t.ok(rig.paths > 1, 'the caller has asked the second process for a path');
  t.equal(near.errored, null);

  near.write('still here');
  t.equal(`${await rig.run(once(far, 'data'))}`, 'still here');
});
