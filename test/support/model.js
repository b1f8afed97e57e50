// A reference model of the daemon's rules, written with arrays and scans, with no regard for cost.
const DAY_MS = 86_400_000;
const same = (a, b) => a.ns === b.ns && a.id === b.id;

export class Model {
  nowMs = 0;
  leases = [];
  reservations = [];
  waiting = [];
  /** The calls that have gone through, oldest first. */
  #served = [];
  circuits = [];
  /** What became of each connection, by its number. */
  outcomes = new Map();
  #owners = new Map();
  #departures = new Map();
  #ended = [];
  #draining = false;

  constructor(settings) {
    this.settings = settings;
  }

  register({ ns, id, key, from, leaving, issuedAtMs, lifeMs }) {
    const { max_records_per_namespace: perWorld, max_namespaces, max_records } = this.settings;
    const held = this.leases.find((lease) => same(lease, { ns, id }));
    const slot = `${ns} ${id} ${key}`;
    if (held?.key === key && issuedAtMs < held.issuedAtMs) return 'stale-record';
    if (issuedAtMs <= this.#departures.get(slot)) return 'stale-record';
    const owner = this.#owners.get(id);
    if (owner?.untilMs > this.nowMs && owner.key !== key) return 'identity-mismatch';
    const others = this.leases.filter((lease) => lease !== held);
    if (leaving) {
      this.leases = others;
      this.#departures.set(slot, issuedAtMs);
      if (!others.some((lease) => lease.id === id)) this.#owners.delete(id);
      return 'admitted';
    }
    const worlds = new Set([ns, ...others.map((lease) => lease.ns)]);
    if (others.filter((lease) => lease.ns === ns).length >= perWorld) return 'namespace-full';
    if (worlds.size > max_namespaces) return 'namespace-limit';
    if (others.length >= max_records) return 'record-limit';
    const expiresAtMs = issuedAtMs + lifeMs;
    const isCopy = held?.issuedAtMs === issuedAtMs && held.expiresAtMs === expiresAtMs;
    if (isCopy && held.from !== from) return 'admitted';
    const endMs = Math.min(this.nowMs + this.settings.registration_ttl_seconds * 1000, expiresAtMs);
    this.leases = [...others, { ns, id, key, from, issuedAtMs, expiresAtMs, endMs }];
    this.#owners.set(id, { key, untilMs: this.nowMs + DAY_MS });
    this.advance(0);
    return 'admitted';
  }

  reserve(number, { ns, id, from }) {
    if (this.#draining) return this.outcomes.set(number, 'draining');
    for (const older of this.reservations) {
      if (same(older, { ns, id }) && older.from === from) older.superseded = true;
    }
    const endMs = this.nowMs + this.settings.reservation_ttl_seconds * 1000;
    this.reservations.push({ number, ns, id, from, endMs });
    this.outcomes.set(number, 'reserved');
    this.#match({ ns, id });
  }

  dial(number, target) {
    if (this.#draining) return this.outcomes.set(number, 'draining');
    if (!this.#choose(target)) return this.outcomes.set(number, 'no-reservation');
    this.waiting.push({ number, ...target, arrivedMs: this.nowMs, endMs: this.nowMs + 10_000 });
    this.outcomes.set(number, 'waiting');
    this.#match(target);
  }

  reset(number) {
    const reservation = this.reservations.find((each) => each.number === number);
    if (reservation) this.#end(reservation, this.nowMs);
    this.waiting = this.waiting.filter((call) => call.number !== number);
    for (const leg of this.circuits.find((legs) => legs.includes(number)) ?? [])
      this.outcomes.set(leg, 'closed');
    this.circuits = this.circuits.filter((legs) => !legs.includes(number));
    this.outcomes.delete(number);
  }

  drain() {
    this.#draining = true;
    for (const { number } of this.waiting.splice(0)) this.outcomes.set(number, 'draining');
    for (const { number } of this.reservations.splice(0)) this.outcomes.set(number, 'sent away');
  }

  /** Stops at each instant at which a reservation or a grace period ends. */
  advance(ms) {
    const untilMs = this.nowMs + ms;
    do {
      const fromMs = this.nowMs;
      const ends = [...this.reservations, ...this.#ended].map(({ endMs }) => endMs);
      this.nowMs = Math.min(untilMs, ...ends.filter((endMs) => endMs > fromMs));
      this.#expire();
      for (const ended of this.#ended)
        if (ended.endMs === this.nowMs && this.nowMs > fromMs) this.#match(ended);
    } while (this.nowMs < untilMs);
  }

  #expire() {
    const isOver = ({ endMs }) => endMs <= this.nowMs;
    this.leases = this.leases.filter((lease) => !isOver(lease));
    for (const reservation of this.reservations.filter(isOver)) {
      this.#end(reservation, reservation.endMs);
      this.outcomes.set(reservation.number, 'closed');
    }
    for (const { number } of this.waiting.filter(isOver))
      this.outcomes.set(number, 'no-reservation');
    this.waiting = this.waiting.filter((call) => !isOver(call));
  }

  #end(reservation, atMs) {
    this.reservations = this.reservations.filter((other) => other !== reservation);
    const isRestarted = (ended) => same(ended, reservation) && ended.from === reservation.from;
    this.#ended = this.#ended.filter((ended) => !isRestarted(ended));
    this.#ended.push({ ...reservation, endMs: atMs + 5000 });
  }

  #choose(target) {
    const home = this.leases.find((lease) => same(lease, target))?.from;
    const listed = this.reservations.filter((each) => same(each, target) && !each.superseded);
    const recent = this.#ended.filter((ended) => same(ended, target) && ended.endMs > this.nowMs);
    const fromHome = ({ from }) => from === home;
    if (listed.some(fromHome)) return listed.find(fromHome);
    if (recent.some(fromHome)) return 'wait';
    return listed.at(-1) ?? (recent.length > 0 ? 'wait' : undefined);
  }

  /** Once a call has waited 2 s, the address that has gone longest without a call comes first. */
  #nextCall(target) {
    const calls = this.waiting.filter((each) => same(each, target));
    if (calls.every(({ arrivedMs }) => this.nowMs - arrivedMs < 2000)) return calls[0];
    const recent = this.#served.filter(
      (each) => same(each, target) && this.nowMs - each.servedMs < 30_000,
    );
    const lastTurn = ({ from }) => recent.findLastIndex((each) => each.from === from);
    return calls.toSorted((a, b) => lastTurn(a) - lastTurn(b))[0];
  }

  #match(target) {
    for (;;) {
      const call = this.#nextCall(target);
      const host = this.#choose(target);
      if (!call || typeof host !== 'object') return;
      this.#end(host, this.nowMs);
      this.waiting = this.waiting.filter((other) => other !== call);
      this.#served.push({ ...call, servedMs: this.nowMs });
      this.circuits.push([call.number, host.number]);
      this.outcomes.set(call.number, 'answered').set(host.number, `called by ${call.number}`);
    }
  }
}
