import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { loadSettings } from '#dist/daemon/settings.js';
import { scratch } from '../support/binary.js';

const config = join(scratch(t), 'a.toml');
const prefixed = (env) =>
  Object.fromEntries(
    Object.entries(env).map(([k, v]) => [k.replace(/^_/, 'NODERA_RENDEZVOUS_'), v]),
  );

function load(content, env = {}, bind) {
  writeFileSync(config, content);
  return loadSettings({ config, env: prefixed(env), bind });
}

function problems(...inputs) {
  try {
    load(...inputs);
    return [];
  } catch (error) {
    return error.problems.map((problem) => problem.replaceAll(config, 'FILE'));
  }
}

t.test('later layers win, and only the winning value is judged', async (t) => {
  const { settings, sourceOf } = load(
    'max_namespaces = 0\nclock_skew_seconds = 7\nbind_addr = "junk"',
    { _MAX_NAMESPACES: ' 5 ', _BIND_ADDR: 'junk', _ADVERTISED_ROUTES: ' a:1 , tcp://b:2, ' },
    '[::]:9',
  );
  t.match(settings, { max_namespaces: 5, clock_skew_seconds: 7, bind_addr: '[::]:9' });
  t.strictSame(settings.advertised_routes, ['a:1', 'tcp://b:2']);
  t.strictSame(['max_records', 'clock_skew_seconds', 'max_namespaces', 'bind_addr'].map(sourceOf), [
    'default',
    config,
    'NODERA_RENDEZVOUS_MAX_NAMESPACES',
    '--bind',
  ]);
});

t.test('every problem is listed with its key and its place', async (t) => {
  const found = problems(
    'max_namespace = 5\ndiscover_page_limit = -1\nregistration_ttl_seconds = 9\n[relay]\na = 1',
    { _LOG_LEVL: 'x', _MAX_RECORDS: '1.5' },
    'nowhere',
  );
  t.match(found, [
    'max_namespace (FILE): no such setting; did you mean max_namespaces?',
    '[relay] (FILE): settings stand at the top level',
    'NODERA_RENDEZVOUS_LOG_LEVL (environment): no such setting; did you mean NODERA_RENDEZVOUS_LOG_LEVEL?',
    'bind_addr (--bind): must be an IP address and a port',
    'discover_page_limit (FILE): must be a whole number',
    'max_records (NODERA_RENDEZVOUS_MAX_RECORDS): must be a whole number',
    'registration_ttl_seconds (FILE): must not be below refresh_interval_seconds',
  ]);
  t.equal(found.length, 7);
});

t.test('no problem shows a secret', async (t) => {
  const lines = ['= "5ec2e7z"', '= 5ec2e7', '= "5ec2e7', '= ["5ec2e7"]', 'x = "5ec2e7"'];
  for (const line of lines) {
    const found = problems(`reservation_hmac_key_hex${line}`);
    t.equal(found.length, 1);
    t.notMatch(found[0], '5ec2e7');
  }
});

t.test("the Java peer's variables are ignored, and Kubernetes's only inside it", async (t) => {
  const suffixes = ['SERVICE_HOST', 'SERVICE_PORT_RELAY', 'PORT', 'METRICS_PORT_9601_TCP_ADDR'];
  const injected = Object.fromEntries(suffixes.map((suffix) => [`_${suffix}`, 'x']));
  const inside = { KUBERNETES_SERVICE_HOST: 'x' };
  t.strictSame(problems('', { _FANOUT: 'x', ...injected, ...inside }), []);
  t.equal(problems('', injected).length, 4);
  t.equal(problems('', { _MAX_RECORD: '1', ...inside }).length, 1);
});

t.test('a wildcard is never a route', async (t) => {
  t.match(problems('tracker_endpoints = ["t:1"]'), [/^advertised_routes \(default\)/]);
  for (const route of ['0.0.0.0:1', '[::]:1', 'host', 'host:0', 'udp://host:1', 'host:65536']) {
    t.match(problems(`advertised_routes = ["${route}"]`), [/^advertised_routes \(FILE\)/], route);
  }
});

t.test('updates need a key', async (t) => {
  const file = `update_channel = "stable"\nupdate_feed_base_url = "https://feed.example"
    tracker_endpoints = ["t:1"]\nadvertised_routes = ["r:1"]`;
  t.match(problems(file), [/^update_release_public_key \(default\): must be 64 hex digits/]);
});

t.test('the largest numbers that the Rust daemon takes are accepted', async (t) => {
  const most = '9223372036854775807';
  const { settings } = load(`reservation_max_bytes = ${most}\nreservation_ttl_seconds = ${most}`);
  t.equal(settings.reservation_max_bytes, Number.MAX_SAFE_INTEGER);
  t.ok(Number.isSafeInteger(Date.now() + settings.reservation_ttl_seconds * 1000));
});

t.test('a file loads alike however it was saved or typed', async (t) => {
  const clean =
    'reservation_hmac_key_hex = "ab0f"\nadvertised_routes = ["a:1"]\nmax_records = 1000\n';
  const expected = load(clean).settings;
  const variants = {
    'a byte order mark': `\ufeff${clean}`,
    CRLF: clean.replaceAll('\n', '\r\n'),
    'no last newline': clean.trim(),
    'stray spaces': clean.replace(/"(\S+)"/g, '" $1 "').replaceAll('\n', ' \t\n  '),
    'upper-case hex': clean.replace('ab0f', 'AB0F'),
    'a quoted number': clean.replace('1000', '"1000"'),
    'grouped digits': clean.replace('1000', '1_000'),
    'a list of one without brackets': clean.replace(/[[\]]/g, ''),
  };
  for (const [name, text] of Object.entries(variants))
    t.strictSame(load(text).settings, expected, name);
  t.match(problems(Buffer.from(`\ufeff${clean}`, 'utf16le')), ['FILE: is not UTF-8 text']);
  t.match(problems('max_records\u00a0= 1'), [/invisible character/]);
  t.match(problems('\nmax_records = 1,000'), [/^FILE: line 2, column \d+: /]);
});

t.test('a switch is true or false, in the file and in the environment', async (t) => {
  t.equal(load('budget_pacing = false').settings.budget_pacing, false);
  t.equal(load('budget_pacing = false', { _BUDGET_PACING: ' TRUE ' }).settings.budget_pacing, true);
  t.equal(load('', { _BUDGET_PACING: 'False' }).settings.budget_pacing, false);
  t.match(problems('budget_pacing = "off"'), [/must be true or false/]);
});

t.test('one pair of quotes around a variable is dropped', async (t) => {
  const pathFrom = (value) => load('', { _IDENTITY_FILE: value }).settings.identity_file;
  t.strictSame(['"id"', " 'id'\r", '""id""', `"id'`].map(pathFrom), ['id', 'id', '"id"', `"id'`]);
});

t.test('an empty variable does not clear a list of who may connect or register', async (t) => {
  for (const [key, entry] of [
    ['allowed_network_ids', '0'.repeat(32)],
    ['denied_addresses', '192.0.2.1'],
  ]) {
    const name = `_${key.toUpperCase()}`;
    for (const empty of ['', '""', ' , '])
      t.match(problems(`${key} = ["${entry}"]`, { [name]: empty }), [
        /is empty, and would drop the list in FILE/,
      ]);
    t.strictSame(problems(`${key} = []`, { [name]: '' }), []);
    t.strictSame(problems(`${key} = ["${entry}"]`, { [name]: entry }), []);
  }
});

t.test("no part of a store's password can be taken for its host", async (t) => {
  const rest = `pool_secret_hex = "${'00'.repeat(16)}"\npool_route = "a:1"`;
  for (const password of ['p@5ec#2e7', 'p@5ec?2e7', 'p@5ec/2e7', 'p@5ec:1#']) {
    const found = problems(`pool_url = "redis://:${password}@store:6379"\n${rest}`);
    t.match(found, [/^pool_url .+percent-encoded/]);
    t.notMatch(found[0], '5ec');
  }
});

t.test('a route that can never resolve is refused by name', async (t) => {
  t.match(problems('pool_url = "redis://203.0.113.999"'), [/^pool_url .+valid host/]);
  t.match(problems('advertised_routes = ["a:1", "203.0.113.999:25601"]'), [
    /^advertised_routes \(FILE\): entry 2 must be/,
  ]);
});
