import { PacketMeter } from '../net/packet-meter.js';
import type { Conn } from '../net/transport/conn.js';
import type { Relay } from '../relay/relay.js';
import type { Activity } from './activity.js';
import type { Replies } from './replies.js';

interface MeteringContext {
  readonly relay: Relay;
  readonly replies: Replies;
  readonly activity: Activity;
}

/** Counts a TCP connection against the budget until it closes, whoever owns it and whatever it sends. */
export function startMeter(context: MeteringContext, conn: Conn): PacketMeter {
  const meter = new PacketMeter(context.relay.budget, conn.socket, conn.remote.host);
  conn.stream.on('data', meter.read).on('close', () => {
    meter.closed();
    chargePayer(context, meter);
  });
  return (conn.meter = meter);
}

/** Charges what the meter has counted to its peer's share of the pace, and shows it in `admin top`. */
export function chargePayer(
  { replies, activity }: Omit<MeteringContext, 'relay'>,
  meter: PacketMeter | undefined,
): void {
  if (!meter?.payer) return;
  const bytes = replies.chargeMetered(meter.payer.share, meter);
  if (bytes > 0) activity.emit('charged', meter.payer.address, bytes);
}
