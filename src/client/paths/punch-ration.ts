// A punch costs its caller one request of the relay's quota, which is 120 in two minutes for each address.
// Callers behind one address cannot know of each other, so their host rations the punches.

const WINDOW_MS = 120_000;
/** A caller that has been allowed to punch has told its address by now, or has found another way. */
const REPORT_MS = 3000;
const MAX_PER_CALLER = 3;
const MAX_PER_ADDRESS = 40;
/** The host's own address also pays for a reservation for each call. */
const MAX_AT_OWN_ADDRESS = 10;

export class PunchRation {
  #punches: { readonly caller: string; readonly atMs: number; ip?: string }[] = [];

  /** A caller's address is known only after its punch. So those still unknown are taken to be the busiest one. */
  allow(caller: string, ownIp: string | undefined, nowMs: number): boolean {
    const punches = this.#punches.filter(
      ({ ip, atMs }) => nowMs - atMs < (ip ? WINDOW_MS : REPORT_MS),
    );
    const countAt = (ip?: string): number => punches.filter((each) => each.ip === ip).length;
    const unknown = countAt(undefined);
    const busiest = Math.max(0, ...punches.map(({ ip }) => (ip ? countAt(ip) : 0)));
    const isAllowed =
      punches.filter((each) => each.caller === caller).length < MAX_PER_CALLER &&
      unknown + busiest < MAX_PER_ADDRESS &&
      unknown + (ownIp ? countAt(ownIp) : 0) < MAX_AT_OWN_ADDRESS;
    this.#punches = isAllowed ? [...punches, { caller, atMs: nowMs }] : punches;
    return isAllowed;
  }

  punched(caller: string, ip: string): void {
    const punch = this.#punches.findLast((each) => each.caller === caller);
    if (punch) punch.ip ??= ip;
  }
}
