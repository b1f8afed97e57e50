// Needs root, systemd-nspawn, debootstrap, a Debian mirror and the git history, so it is not part of
// `npm test`. The tests share one container, and each starts from what the one before it left.
import t from 'tap';
import { until } from '../support/wait.js';
import { bootContainer } from './container.js';
import { buildReleases } from './releases.js';

const NAME = 'nodera-rendezvous';
const FILE = `/mnt/release/${NAME}-latest.mjs`;
const INSTALL = `node ${FILE} install`;
const FIRST_INSTALL = `${INSTALL} --route relay.example.org:25601 --budget 400GB`;
const CONFIG = `/etc/${NAME}.toml`;
const STATE = `/var/lib/${NAME}`;
const UNIT = `/etc/systemd/system/${NAME}.service`;
const SERVICE_COPY = `/opt/${NAME}/${NAME}.mjs`;
const COMMAND_COPY = `/usr/local/lib/${NAME}.mjs`;
const AS_NOBODY = 'setpriv --reuid 65534 --regid 65534 --clear-groups';
const PROBED = /^ok +circuit/m;

t.setTimeout(900_000);
const { attempt, sh } = await bootContainer(t, await buildReleases(t));

/** Every file, user and group that is named after the program. */
const traces = () =>
  sh(`find /etc /opt /usr/local /var/lib -name '${NAME}*' | sort
      grep -ho '^${NAME}:' /etc/passwd /etc/group || true`);
const property = (name) => sh(`systemctl show --value --property ${name} ${NAME}`);
const admin = async (verb) => JSON.parse(await sh(`cd /usr/share; ${NAME} admin ${verb} --json`));
const addSetting = (line) => sh(`echo '${line}' >> ${CONFIG}`);
const dropLastSetting = () => sh(`sed -i '$d' ${CONFIG}`);
const eventually = (script) => until(async () => (await attempt(script)).code === 0, 60_000, 200);
const kept = () => sh(`sha256sum ${CONFIG} ${STATE}/${NAME}-identity.bin`);

async function usedBytes() {
  const script = 'fetch("http://127.0.0.1:9601/metrics").then((r) => r.text()).then(console.log)';
  return Number(/^\w+_budget_used_bytes (\d+)/m.exec(await sh(`node -e '${script}'`))[1]);
}

t.test('a host that cannot run the service is refused, and is left as it was', async (t) => {
  const fakeNode = (script) => `printf '#!/bin/sh\n${script}' > /usr/local/bin/node`;
  const install = `/usr/bin/${FIRST_INSTALL}`;
  const cases = {
    'needs root': `${AS_NOBODY} ${install}`,
    'needs --budget': INSTALL,
    'does not run systemd': `unshare --mount sh -c 'mount -t tmpfs none /run; ${install}'`,
    'v22.11.0, which is too old': `${fakeNode('echo v22.11.0')}; chmod 755 /usr/local/bin/node; ${install}`,
    'cannot be run by an ordinary user': `${fakeNode('echo v24.0.0')}; chmod 700 /usr/local/bin/node; ${install}`,
    'is really /root/node': `ln /usr/bin/node /root; ln -s /root/node /usr/local/bin; ${install}`,
    "no node on systemd's PATH": `rm /usr/bin/node; /root/${FIRST_INSTALL}`,
  };
  for (const [stderr, script] of Object.entries(cases)) {
    t.match(await attempt(script), { code: 1, stdout: /^$/, stderr }, stderr);
    await sh('rm -f /usr/local/bin/node');
  }
  await sh('mv /root/node /usr/bin');
  t.notMatch(await sh(`${FIRST_INSTALL} --dry-run`), 'refused');
  t.equal(await traces(), '');
});

t.test('a first install gives a running, probed relay, whatever the umask', async (t) => {
  const printed = await sh(`umask 077; ${FIRST_INSTALL}`);
  t.comment(printed);
  t.match(printed, PROBED);
  t.match(printed, /Open TCP port 25601.*--probe relay.example.org:25601.*admin status/s);
  t.equal(await sh(`systemctl is-enabled ${NAME}`), 'enabled');
  t.equal(
    await sh(`stat -c '%U:%G %a' ${CONFIG} ${UNIT} /opt/${NAME} ${SERVICE_COPY} ${COMMAND_COPY}`),
    [`root:${NAME} 640`, 'root:root 644', ...Array(3).fill('root:root 755')].join('\n'),
  );
  t.match(await sh(`${NAME} --config ${CONFIG} --check-config`), 'monthly_bytes = 400000000000 ');
  t.match(await sh(`${AS_NOBODY} ${INSTALL} --dry-run`), /not checked.*needs root/s);
});

t.test('admin reaches the hardened service, for root alone', async (t) => {
  t.match(await admin('status'), { state: 'serving' });
  const fromWorkingFolder = `cd /var/lib; NODERA_RENDEZVOUS_STATE_DIR=${NAME} ${NAME} admin bans`;
  t.equal((await attempt(fromWorkingFolder)).code, 0, "the service's user is trusted");
  await admin('ban 192.0.2.0/24');
  t.match(await admin('bans'), [{ range: '192.0.2.0/24' }]);
  t.equal((await attempt(`${AS_NOBODY} ${NAME} admin status`)).code, 1);
});

t.test('systemctl reload and admin reload apply an edit, without a restart', async (t) => {
  const pid = await property('MainPID');
  await addSetting('max_records = 1234');
  await sh(`systemctl reload ${NAME}`);
  await eventually(`journalctl -u ${NAME} | grep 'max_records.*reloaded'`);
  await addSetting('max_namespaces = 123');
  t.match(await sh(`${NAME} admin reload`), 'max_namespaces');
  t.equal(await property('MainPID'), pid);
});

t.test('an upgrade from the installed copy keeps the config, the state and edits', async (t) => {
  await admin('budget --used 5GB');
  await sh(`echo '# An edit.' >> ${UNIT}; mkdir ${UNIT}.d
            printf '[Service]\nNice=3\n' > ${UNIT}.d/own.conf`);
  const [before, pid] = [await kept(), await property('MainPID')];
  const printed = await sh(`${NAME} install --route other.example.org:1234 --budget 1TB`);
  t.match(printed, /--route is ignored.*--budget is ignored.*service.1.bak/s);
  t.match(printed, PROBED);
  t.not(await property('MainPID'), pid);
  t.equal(await kept(), before);
  t.ok((await usedBytes()) >= 5e9);
  t.match(await admin('bans'), [{ range: '192.0.2.0/24' }]);
  t.equal(await sh(`tail -n 1 ${UNIT}.1.bak`), '# An edit.');
  t.equal(await property('Nice'), '3');
});

t.test('an upgrade follows no link in a folder that the service owns', async (t) => {
  await sh(`echo precious > /root/target; chown -R ${NAME} /opt/${NAME}`);
  t.match(await attempt(`node ${SERVICE_COPY} install`), { code: 1, stderr: 'must not run it' });
  await sh(`ln -sf /root/target ${SERVICE_COPY}; ln -s /root/target ${SERVICE_COPY}.tmp`);
  t.notMatch(await sh(INSTALL), '.bak', 'an unedited unit needs no backup');
  t.equal(await sh('cat /root/target; stat -c %U /root/target'), 'precious\nroot');
  t.equal(
    await sh(`stat -c '%U %F' /opt/${NAME} ${SERVICE_COPY} ${COMMAND_COPY}`),
    `${NAME} directory\n${NAME} regular file\nroot regular file`,
  );
});

t.test('a config that the new version refuses stops the upgrade before any change', async (t) => {
  const identities = () => sh(`stat -c %i ${SERVICE_COPY} ${UNIT}; pgrep -u ${NAME} -o`);
  const before = await identities();
  await addSetting('max_conections = 5');
  t.match(await attempt(INSTALL), { code: 1, stderr: 'did you mean max_connections' });
  t.equal(await identities(), before);
  await dropLastSetting();
});

t.test('an upgrade to a release that does not start goes back to the old one', async (t) => {
  const files = `${SERVICE_COPY} ${COMMAND_COPY} /usr/local/bin/${NAME} ${UNIT}.d/* ${UNIT}`;
  const installed = () => sh(`sha256sum ${files} ${UNIT}.*.bak; stat -c '%N %U:%G %a' ${files}`);
  const crash = 'if (process.env.INVOCATION_ID) { console.error("a bad build"); process.exit(1); }';
  await sh(`sed '1a ${crash}' ${FILE} > /root/broken.mjs; echo '# An edit.' >> ${UNIT}
            echo '# No longer needed.' > ${UNIT}.d/low-port.conf`);
  const before = await installed();
  const failed = await attempt('node /root/broken.mjs install');
  t.comment(failed.stdout, failed.stderr);
  t.match(failed, { code: 1, stderr: /did not start.*a bad build.*is back, and running/s });
  t.equal(await installed(), before);
  t.equal(await property('NeedDaemonReload'), 'no');
  t.match(await admin('status'), { state: 'serving' });
  await sh(`sed -i '$d' ${UNIT}; rm ${UNIT}.d/low-port.conf`);
});

t.test('a service that does not start, or fails the probe, fails the install', async (t) => {
  await addSetting('presence_bind_addr = "192.0.2.1:602"');
  const failed = await attempt(INSTALL);
  t.comment(failed.stderr);
  t.match(failed, { code: 1, stderr: /did not start.*cannot listen on 192.*back, but fails too/s });
  t.equal(await sh(`ls ${UNIT}.d`), 'own.conf', 'the drop-in for the port is taken back');
  await dropLastSetting();
  await addSetting('max_frame_bytes = 64');
  const unprobed = await attempt(INSTALL);
  t.match(unprobed, { code: 1, stdout: /^FAIL/m, stderr: 'failed the probe' });
  t.notMatch(unprobed.stderr, 'old release', 'the same release has nothing to go back to');
  await dropLastSetting();
});

t.test('a restart that systemd refuses is not hidden by the process that runs on', async (t) => {
  await sh(`printf '[Service]\nExecStart=/bin/true\n' > ${UNIT}.d/broken.conf`);
  t.match(await attempt(INSTALL), { code: 1, stderr: 'more than one ExecStart' });
  await sh(`rm ${UNIT}.d/broken.conf`);
});

t.test("the probe follows the settings, a drop-in's too", async (t) => {
  await addSetting('allowed_network_ids = ["0a1b2c3d-0000-4000-8000-000000000001"]');
  await sh(`echo 'NODERA_RENDEZVOUS_BIND_ADDR=[::1]:25700' > /etc/relay.env
            mkdir -p ${UNIT}.d; cat > ${UNIT}.d/env.conf <<END
[Service]
EnvironmentFile=/etc/relay.env
Environment="NODERA_RENDEZVOUS_ADVERTISED_ROUTES=a.example:25700, b.example:25700"
END
            systemctl daemon-reload`);
  t.match(await sh(INSTALL), /^ok +circuit.*port 25700.*--probe a.example:25700/ms);
  await sh(`rm ${UNIT}.d/env.conf; systemctl daemon-reload`);
  await dropLastSetting();
});

t.test('a relay that rightly refuses the probe is not a failed upgrade', async (t) => {
  await addSetting('allowed_addresses = ["198.51.100.0/24"]');
  t.match(await sh(INSTALL), 'allowed_addresses leaves out 127.0.0.1');
  await dropLastSetting();
  await admin('ban 127.0.0.1');
  t.match(await sh(INSTALL), '127.0.0.1 is banned');
  await admin('unban 127.0.0.1');
  await admin('budget --used 500GB');
  t.match(await sh(INSTALL), 'its budget is spent');
  await admin('budget --used 5GB');
});

t.test('a private relay is taken for healthy', async (t) => {
  await addSetting(`allowed_keys = ["${'ab'.repeat(32)}"]`);
  t.match(await sh(INSTALL), /this relay is private.*is running/s);
  await dropLastSetting();
});

t.test('uninstall keeps the config and the state, and an install takes them up', async (t) => {
  const before = await kept();
  await sh(`${NAME} uninstall --purge --dry-run`);
  t.equal(await property('ActiveState'), 'active');
  t.match(await sh(`${NAME} uninstall`), /kept.*toml/s);
  t.equal(await property('LoadState'), 'not-found');
  t.equal((await attempt(`pgrep -u ${NAME}`)).code, 1);
  t.notMatch(await traces(), /^\/opt|^\/usr|\.service$/m);
  t.match(await sh(`node ${FILE} uninstall`), 'nothing to remove');
  t.match(await sh(INSTALL), PROBED);
  t.equal(await kept(), before);
  t.ok((await usedBytes()) >= 5e9);
  t.match(await admin('bans'), [{ range: '192.0.2.0/24' }]);
});

t.test('--purge leaves nothing, and can be repeated', async (t) => {
  await sh(`${NAME} uninstall --purge`);
  t.equal(await traces(), '');
  t.match(await sh(`node ${FILE} uninstall --purge`), 'nothing to remove');
});

t.test('the relay works at the port of its route, even one below 1024', async (t) => {
  await sh(`${INSTALL} --route 127.0.0.1:443 --budget 0`);
  t.match(await sh(`${NAME} --probe 127.0.0.1:443`), PROBED);
  t.match(await admin('status'), { state: 'serving' });
  await sh(`${NAME} uninstall --purge`);
});

t.test('a host that was set up by hand, with an earlier release, is upgraded', async (t) => {
  await sh('cd /mnt/earlier; sh -e guide.sh');
  await eventually(`${NAME} --probe 127.0.0.1:25601`);
  // The count must exceed what the upgrade's own probe would add to a lost one.
  await sh(`${NAME} --probe 127.0.0.1:25601; ${NAME} --probe 127.0.0.1:25601`);
  const [before, used] = [await kept(), await usedBytes()];
  t.match(await sh(INSTALL), PROBED);
  await sh(`cmp ${FILE} ${SERVICE_COPY}; cmp ${FILE} /usr/local/bin/${NAME}`);
  t.equal(await kept(), before);
  t.ok(used > 0 && (await usedBytes()) > used, `the count goes on from ${used}`);
  t.match(await admin('status'), { state: 'serving' });
});
