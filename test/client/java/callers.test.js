// How a host checks who has opened a channel to it.
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { Identity } from 'nodera-rendezvous';
import t from 'tap';
import { encodeChallenge, encodeDirectHello } from '#dist/client/java/direct-handshake.js';
import { startBinary } from '../../support/binary.js';
import { echo, newWorld } from '../../support/peers.js';
import { newId } from '../../support/records.js';
import { Dialler } from '../../support/wire.js';

/** An identity whose id does not come from its key, like a Java peer's. */
const withId = (id) =>
  Identity.fromBytes(Buffer.concat([Buffer.from(`01${id}`, 'hex'), randomBytes(32)]));

/** A host that notes the source of each channel, and closes it. */
async function startHost(t) {
  const { peer } = newWorld(t, (await startBinary(t)).route);
  const [host, sources] = [peer(), []];
  function onChannel(channel, source) {
    sources.push(source);
    channel.resume().end();
  }
  await host.listen(echo, { direct: true, onChannel });
  return { peer, host, sources };
}

t.test('a caller cannot open a channel under an id whose record has another key', async (t) => {
  const { peer, host, sources } = await startHost(t);
  const id = newId();
  const [owner, impostor] = [peer({ identity: withId(id) }), peer({ identity: withId(id) })];
  await owner.register();

  await t.rejects(impostor.openChannel(host.id), { reason: 'closed' });
  t.strictSame(sources, []);

  await once((await owner.openChannel(host.id)).resume(), 'close');
  t.strictSame(sources, [id]);
});

t.test("a direct hello must be signed by its own key, over the host's challenge", async (t) => {
  const { host, sources } = await startHost(t);
  const [owner, stranger] = [Identity.generate(), Identity.generate()];
  const forger = {
    id: owner.id,
    publicKey: owner.publicKey,
    sign: (bytes) => stranger.sign(bytes),
  };
  async function call(helloFor) {
    const wire = await new Dialler(t, host.port).open();
    const challenge = (await wire.write(encodeChallenge(randomBytes(32))).frame()).subarray(1);
    await wire.write(helloFor(challenge)).rest();
    wire.close();
  }

  await call((challenge) => encodeDirectHello(forger, '', challenge));
  await call(() => encodeDirectHello(owner, '', randomBytes(32)));
  t.strictSame(sources, []);

  await call((challenge) => encodeDirectHello(owner, '', challenge));
  t.strictSame(sources, [owner.id]);
});
