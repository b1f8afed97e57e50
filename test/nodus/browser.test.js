/* global RTCPeerConnection, location */
import t from 'tap';
import { CHROMIUM, openBrowser } from '../support/browser.js';
import { needs } from '../support/needs.js';
import { hashOf, randomShard } from './support/data.js';
import { Device, PASSWORD, newAccount } from './support/peers.js';
import { startNodus } from './support/relay.js';

/** Runs in the page. It logs in, and offers or awaits a connection with no ICE server. */
async function joinAsPeer({ credentials, other }) {
  const login = await fetch('/auth/login', { method: 'POST', body: JSON.stringify(credentials) });
  const socket = new WebSocket(`ws://${location.host}/ws`);
  const connection = new RTCPeerConnection({ iceServers: [] });
  const route = { from_peer: credentials.device_id, to_peer: other };
  const send = (type, fields) =>
    socket.send(
      JSON.stringify({
        type,
        schema_version: '1.8',
        message_id: crypto.randomUUID(),
        payload: { ...route, ...fields },
      }),
    );
  const describe = async (type) => {
    await connection.setLocalDescription();
    send(type, { sdp: connection.localDescription.sdp });
  };
  const candidateTypes = new Set();
  connection.onicecandidate = ({ candidate }) =>
    candidate && send('webrtc_ice_candidate', { candidate: JSON.stringify(candidate) });
  socket.onmessage = async ({ data }) => {
    const { type, payload } = JSON.parse(data);
    if (type === 'webrtc_offer' || type === 'webrtc_answer')
      await connection.setRemoteDescription({ type: type.slice(7), sdp: payload.sdp });
    if (type === 'webrtc_offer') await describe('webrtc_answer');
    if (type !== 'webrtc_ice_candidate') return;
    candidateTypes.add(/ typ (\w+)/.exec(payload.candidate)[1]);
    await connection.addIceCandidate(JSON.parse(payload.candidate));
  };
  globalThis.sendShard = async (bytes) => {
    const channel = connection.createDataChannel('shards');
    channel.onopen = () => channel.send(new Uint8Array(bytes));
    await describe('webrtc_offer');
  };
  globalThis.received = new Promise((resolve) => {
    connection.ondatachannel = ({ channel }) => {
      channel.onmessage = ({ data }) =>
        resolve({ bytes: [...new Uint8Array(data)], candidateTypes: [...candidateTypes] });
    };
  });
  await new Promise((resolve) => (socket.onopen = resolve));
  return { status: login.status, readableCookies: globalThis.document.cookie };
}

t.test(
  'two pages log in, connect through the signalling, and pass a shard',
  needs(CHROMIUM),
  async (t) => {
    const { site, device } = await newAccount(await startNodus(t));
    // Without these, Chromium hides its address behind multicast DNS, and does not use loopback.
    const browser = await openBrowser(t, [
      '--disable-features=WebRtcHideLocalIpsWithMdns',
      '--allow-loopback-in-peer-connection',
    ]);
    const peers = [new Device(site), new Device(site)];
    const pages = [];
    for (const [index, { fields }] of peers.entries()) {
      const context = await browser.newContext({ permissions: ['microphone'] });
      const page = await context.newPage();
      await page.goto(`${site.url}/health`);
      const credentials = { email: device.email, password: PASSWORD, ...fields };
      t.strictSame(await page.evaluate(joinAsPeer, { credentials, other: peers[1 - index].id }), {
        status: 200,
        readableCookies: '',
      });
      pages.push(page);
    }
    const shard = randomShard(100_000);
    await pages[0].evaluate((bytes) => globalThis.sendShard(bytes), [...shard.bytes]);
    const { bytes, candidateTypes } = await pages[1].evaluate(() => globalThis.received);
    t.equal(hashOf(bytes), shard.hash);
    t.strictSame(candidateTypes, ['host']);
  },
);
