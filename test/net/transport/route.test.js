import { generateKeyPairSync, randomBytes } from 'node:crypto';
import t from 'tap';
import { decodeMessage, encodeMessage } from '#dist/client/stream/messages.js';
import { canonicalRoute, isRoute } from '#dist/net/transport/route.js';
import { TUNNEL_NETWORK, formatInvite, genesisHashOf, parseInvite } from '#dist/tunnel/invite.js';

t.test('each route has one spelling', async (t) => {
  const spellings = {
    ' relay.example ': 'relay.example:25601',
    'TCP://[::1]': '[::1]:25601',
    'WSS://relay.example:443/': 'wss://relay.example',
    'wss://relay.example:80/A/b?c=d': 'wss://relay.example:80/A/b?c=d',
    'ws://192.0.2.1:80': 'ws://192.0.2.1',
    'wss://[2001:db8::443]': 'wss://[2001:db8::443]',
  };
  for (const [given, canonical] of Object.entries(spellings))
    t.equal(canonicalRoute(given), canonical);
  const invalid = [
    '',
    '25601',
    'https://a',
    'wss://',
    'wss://u@a',
    'wss://a/b c',
    'ws://a/\r\nX: y',
    'a/b',
  ];
  t.strictSame(invalid.filter(isRoute), []);
});

t.test(
  'an invite keeps the slashes and the case of a path, in whatever case it is passed on',
  async (t) => {
    const publicKey = generateKeyPairSync('ed25519').publicKey.export({
      type: 'spki',
      format: 'der',
    });
    const secret = randomBytes(16);
    const inviteTo = (...relays) =>
      formatInvite({
        relays,
        publicKey,
        secret,
        genesisHash: genesisHashOf(secret),
        networkId: TUNNEL_NETWORK,
      });
    const relays = ['wss://192.0.2.1/Re/Lay', '192.0.2.1:25601', 'ws://[::1]:8080'];
    t.strictSame(parseInvite(inviteTo(...relays).toUpperCase()).relays, relays);
    t.match(inviteTo('wss://a'), /^nodera:\/\/wss\+a\/02/);
    t.match(inviteTo('a'), /^nodera:\/\/a:25601\/01/);
  },
);

t.test("a stream's `relays` holds only TCP routes on the wire", async (t) => {
  const message = { type: 'relays', relays: ['wss://a', 'a:1'], leave: false };
  t.strictSame(JSON.parse(encodeMessage(message)).relays, ['a:1']);
  t.strictSame(decodeMessage(encodeMessage(message)).relays, message.relays);
  const later = { ...message, relays: [], routes: ['quic://a', 'wss://a'] };
  t.strictSame(decodeMessage(Buffer.from(JSON.stringify(later))).relays, ['wss://a']);
});
