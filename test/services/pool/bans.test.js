import { copyFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { adminJson, register } from '../../support/admin.js';
import { inProject, scratch } from '../../support/binary.js';
import { needs } from '../../support/needs.js';
import { STORE, seesMembers, startMember, startPool, untilReady } from '../../support/pool.js';
import { newId, newNamespace } from '../../support/records.js';
import { until } from '../../support/wait.js';

const [FIRST, SECOND] = ['127.0.0.2', '127.0.0.3'];

const allBan = (members, ranges) =>
  until(async () => {
    const lists = await Promise.all(members.map((member) => adminJson(member, 'bans')));
    return lists.every((bans) => `${bans.map(({ range }) => range).sort()}` === `${ranges}`);
  });

t.test('a ban and its lifting reach every member', needs(STORE), async (t) => {
  const [a, b] = (await startPool(t, 2)).members;
  const holder = await b.reserve(newNamespace(), newId(), FIRST);

  const { range, until: end } = await adminJson(a, 'ban', FIRST, '--for', '2h');
  await allBan([b], [FIRST]);
  await holder.rest();
  t.equal(await register(b, FIRST), 'closed');
  t.strictSame(await adminJson(b, 'bans'), [{ range, until: end }]);

  await adminJson(b, 'unban', FIRST);
  await allBan([a], []);
  t.equal(await register(a, FIRST), 'admitted');
});

t.test('a member that was down catches up, and brings nothing back', needs(STORE), async (t) => {
  const { store, members } = await startPool(t, 2);
  await adminJson(members[1], 'ban', FIRST);
  await allBan(members, [FIRST]);
  await members[1].stop('SIGKILL');
  await adminJson(members[0], 'unban', FIRST);
  await adminJson(members[0], 'ban', SECOND);
  await members[0].stop('SIGKILL');
  await (await store.client()).flushAll();

  const stale = await members[1].startAgain();
  await untilReady(stale);
  await allBan([stale], [FIRST]);
  const current = await members[0].startAgain();
  await allBan([current, stale], [SECOND]);
  t.equal(await register(stale, FIRST), 'admitted');
  t.equal(await register(stale, SECOND), 'closed');
});

t.test('changes made while the store is down are merged afterwards', needs(STORE), async (t) => {
  const { store, members } = await startPool(t, 2);
  await adminJson(members[0], 'ban', FIRST);
  await allBan(members, [FIRST]);
  await store.program.stop('SIGKILL');
  await seesMembers(members, 1);

  await adminJson(members[0], 'ban', SECOND);
  await adminJson(members[1], 'unban', FIRST);
  await store.start();
  t.ok(await allBan(members, [SECOND]));
});

t.test("a newcomer's file adds its bans, but not one that was lifted", needs(STORE), async (t) => {
  const { members, settings } = await startPool(t, 1);
  await adminJson(members[0], 'ban', '127.0.7.0/24');
  await adminJson(members[0], 'unban', '127.0.7.0/24');
  const dir = scratch(t);
  const file = join(dir, 'nodera-rendezvous-identity.bans.json');
  copyFileSync(inProject('test/services/admin/bans-format-1.json'), file);

  const newcomer = await startMember(t, settings, { dir });
  t.ok(await allBan([...members, newcomer], ['2001:db8::1']));
});
