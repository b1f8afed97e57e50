// A worker that keeps eight uploads going, until each slot has had six.
import { parentPort, workerData } from 'node:worker_threads';
import { Site } from '../test/nodus/support/relay.js';
import { withTeardown } from '../test/support/script.js';
import { repeat } from './measure.js';

const { port, headers: slots, bytes } = workerData;
const body = Buffer.from(bytes);
parentPort.postMessage('ready');
await withTeardown((t) => {
  const site = new Site(t, port);
  const upload = async (headers) => {
    const { status } = await site.call('POST /buffer/upload', body, { headers });
    if (status !== 201) throw new Error(`an upload got ${status}`);
  };
  return Promise.all(slots.map((headers) => repeat(6, () => upload(headers))));
});
