// The guest's traffic: transfers that fill the link, and the messages that are timed beside them.
import { connect } from 'node:net';
import { Readable } from 'node:stream';
import { sleep, until } from '../../test/support/wait.js';
import { quantile } from '../measure.js';
import { startDatagrams } from './datagrams.js';

export const REQUESTS = { download: 'D', upload: 'U', echo: 'E' };
const BLOCK = Buffer.alloc(64 * 1024);
const MESSAGE = Buffer.alloc(32);
const INTERVAL_MS = 50;
const RIVAL_LEAD_MS = 1500;
const WARM_UP_MS = 4000;
const LAST_ECHO_MS = 5000;

export function sendForever(socket) {
  new Readable({
    read() {
      this.push(BLOCK);
    },
  }).pipe(socket);
}

function open(t, address, request) {
  const socket = connect({ ...address, noDelay: true }).on('error', () => {});
  t.teardown(() => socket.destroy());
  socket.resume().write(request);
  return socket;
}

/** Sends on a timer, not on each echo, so that a stall counts for every message that it delays. */
function startMessages(socket) {
  const [sentAtMs, tripsMs] = [[], []];
  let echoedBytes = 0;
  socket.on('data', ({ length }) => {
    echoedBytes += length;
    while ((tripsMs.length + 1) * MESSAGE.length <= echoedBytes)
      tripsMs.push(performance.now() - sentAtMs[tripsMs.length]);
  });
  const timer = setInterval(() => {
    sentAtMs.push(performance.now());
    socket.write(MESSAGE);
  }, INTERVAL_MS);
  return async function finish() {
    clearInterval(timer);
    await until(() => tripsMs.length === sentAtMs.length, LAST_ECHO_MS).catch(() => {});
    // Leaving out the unanswered messages would flatter a path that has stalled.
    const waitsMs = sentAtMs.slice(tripsMs.length).map((atMs) => performance.now() - atMs);
    const allMs = [...tripsMs, ...waitsMs];
    return {
      medianMs: quantile(allMs, 0.5),
      p95Ms: quantile(allMs, 0.95),
      unanswered: waitsMs.length,
    };
  };
}

/** `entrance` leads to the service by the way under test, and `service` is its own address. */
export async function measure(t, { link, entrance, service, seconds }) {
  const echo = open(t, entrance, REQUESTS.echo);
  await until(() => echo.bytesRead > 0);
  if (link.hasRival) {
    open(t, service, REQUESTS.download);
    await sleep(RIVAL_LEAD_MS);
  }
  const download = () => open(t, entrance, REQUESTS.download);
  const downloads = Array.from({ length: link.downloads }, download);
  const uploads = link.hasUpload ? [open(t, entrance, REQUESTS.upload)] : [];
  uploads.forEach(sendForever);
  await sleep(WARM_UP_MS);

  const receivedBytes = () => downloads.reduce((sum, { bytesRead }) => sum + bytesRead, 0);
  const [startBytes, startMs] = [receivedBytes(), performance.now()];
  const finishMessages = link.isUdp ? startDatagrams(t, entrance) : startMessages(echo);
  await sleep(1000 * seconds);
  const mbps = (8 * (receivedBytes() - startBytes)) / (1000 * (performance.now() - startMs));
  const roundTrips = await finishMessages();
  if ([echo, ...downloads, ...uploads].some(({ destroyed }) => destroyed))
    throw new Error('a connection closed during the trial');
  return { ...roundTrips, share: mbps / link.mbps };
}
