// Three real members, whose store suffers every fault in a seeded order. SEED picks another order.
import t from 'tap';
import { startLink } from '../support/link.js';
import { poolSettings, seesMembers, startMember, startReplicated } from '../support/pool.js';
import { signedPost, startWithPresence } from '../support/presence.js';
import { newNamespace, newSigner, signedPeer } from '../support/records.js';
import { loopbackHost, seeded } from '../support/script.js';
import { sleep, until } from '../support/wait.js';

const SEED = Number(process.env.SEED ?? 12);
const SETTINGS = { discover_page_limit: 500, per_ip_reply_bytes: 0, per_ip_query_quota: 0 };

async function startRig(t) {
  const { primary, failOver } = await startReplicated(t);
  const links = await Promise.all([1, 2, 3].map(() => startLink(t, primary)));
  const settings = { ...SETTINGS, ...poolSettings(primary) };
  const start = ({ url }) =>
    startMember(t, { ...settings, pool_url: url }, { start: startWithPresence });
  const members = await Promise.all(links.map(start));
  await seesMembers(members);
  return { links, members, failOver };
}

/** Each fault takes the index of the member that it strikes, if it strikes only one. */
function faultsOf({ links, members, failOver }) {
  const restart = (signal) => async (i) => {
    await members[i].stop(signal);
    await sleep(500);
    members[i] = await members[i].startAgain();
  };
  const admin = () => links[0].target.client();
  return {
    async delay(i) {
      links[i].delayMs = 1500;
      await sleep(2000);
      links[i].delayMs = 0;
    },
    // The lag grows too slowly to count as silence, so the member does not know how far behind it is.
    async lagThenDrop(i) {
      for (; links[i].delayMs < 8000; links[i].delayMs += 250) await sleep(500);
      await sleep(8000);
      links[i].delayMs = 0;
      links[i].drop();
    },
    drop: async (i) => links[i].drop(),
    async failOver() {
      const primary = await failOver();
      for (const link of links) link.target = primary;
    },
    flush: async () => (await admin()).flushAll(),
    async evict() {
      const client = await admin();
      await client.configSet({ 'maxmemory-policy': 'volatile-lru', maxmemory: '1' });
      await sleep(1500);
      await client.configSet('maxmemory', '0');
    },
    stop: restart('SIGTERM'),
    kill: restart('SIGKILL'),
  };
}

/** Registers, refreshes, moves and unregisters peers, and posts presence, until `isOver`. */
async function churn(members, worlds, isOver) {
  const random = seeded(SEED + 1);
  const peers = [];
  while (!isOver()) {
    const isNew = peers.length === 0 || random(10) < 7;
    if (isNew) peers.push({ signer: newSigner(), world: worlds[random(worlds.length)] });
    const { signer, world } = isNew ? peers.at(-1) : peers[random(peers.length)];
    const event = !isNew && random(2) ? 'unregister' : 'register';
    const member = members[random(members.length)];
    await member
      .register(signedPeer(signer, world, { event }), loopbackHost(random(500)))
      .catch(() => {});
    if (random(20) === 0) await member.post(signedPost()).catch(() => {});
    await sleep(5);
  }
}

t.test(
  `within 15 s of the last fault, all list the same records (seed ${SEED})`,
  { timeout: 300_000 },
  async (t) => {
    const rig = await startRig(t);
    const worlds = Array.from({ length: 4 }, () => newNamespace());
    const random = seeded(SEED);
    const { lagThenDrop, ...others } = faultsOf(rig);
    const shuffled = Object.entries(others)
      .map((fault) => [random(1000), fault])
      .sort(([a], [b]) => a - b);
    let isOver = false;
    const churning = churn(rig.members, worlds, () => isOver);
    // The lag comes last, because a later restart would hide what it leaves.
    for (const [name, strike] of [...shuffled.map(([, fault]) => fault), ['lag', lagThenDrop]]) {
      await sleep(500 + random(1000));
      t.comment(name);
      await strike(random(3));
    }
    const lastFaultMs = performance.now();
    isOver = true;
    await churning;

    const listOf = async (member) =>
      (await Promise.all(worlds.map((world) => member.listAll(world)))).flat();
    const agreed = await until(
      async () => {
        const lists = await Promise.all(rig.members.map(listOf));
        return new Set(lists.map((list) => list.join())).size === 1 && lists[0];
      },
      15_000,
      250,
    );
    const tookMs = Math.round(performance.now() - lastFaultMs);
    t.ok(agreed.length > 500, `${agreed.length} records agree after ${tookMs} ms`);
    await seesMembers(rig.members);
  },
);
