import { sized } from '#dist/wire/bytes.js';
import { decodeServiceRecord } from '#dist/wire/records.js';
import { fakeService } from './wire.js';

/** A tracker. Change `answer` to change what it does; `heard` gathers the records. */
export async function fakeTracker(t, ack = {}) {
  const tracker = {
    heard: [],
    announces: [],
    ack: { accepted: true, nextAnnounceAfterSeconds: 120, reason: '', entries: [], ...ack },
    answer: (wire) => wire.send('announceAck', tracker.ack),
  };
  tracker.route = await fakeService(t, async (wire) => {
    const { record, signature } = (await wire.next()) ?? {};
    if (!record) return;
    tracker.announces.push({ record, signature });
    tracker.heard.push(decodeServiceRecord(record));
    tracker.answer(wire);
  });
  return tracker;
}

/** A telemetry collector. With `reply` unset, it closes without answering. */
export async function fakeCollector(t) {
  const collector = { batches: [], reply: { ok: true } };
  collector.route = await fakeService(t, async (wire) => {
    collector.batches.push(JSON.parse(await wire.frame()));
    if (collector.reply) wire.write(sized(Buffer.from(JSON.stringify(collector.reply))));
    else wire.close();
  });
  return collector;
}
