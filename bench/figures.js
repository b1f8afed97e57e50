/** Each figure: its name, its unit, its target if it has one, and the yardstick if the target is a multiple of one. */
export const FIGURES = {
  cpuPerMiBUs: ['CPU per MiB relayed', 'µs', 1.25, 'haproxy'],
  cpuPerMessageUs: ['CPU per 128-byte message', 'µs', 1.25, 'haproxy'],
  roundTripUs: ['Round trip, median', 'µs', 1.2, 'haproxy'],
  splitRequestUs: ['Request in two pieces', 'µs', 4, 'haproxy'],
  registerUs: ['CPU per registration', 'µs', 3.2, 'bare'],
  discover20Us: ['CPU per discovery, 20 records', 'µs', 1.5, 'bare'],
  discover5000Us: ['CPU per discovery, 5000 records', 'µs', 1.5, 'bare'],
  atRestMiB: ['Memory at rest', 'MiB', 70],
  perReservationKiB: ['Memory per reservation', 'KiB', 10],
  perCircuitKiB: ['Memory per circuit', 'KiB', 16],
  perRecordKiB: ['Memory per record', 'KiB', 1.2],
  registerGrowth: ['Registration, 200,000 to 20,000', '×', 1.2],
  discoverGrowth: ['Discovery, 200,000 to 20,000', '×', 1.2],
  loadedBulkGrowth: ['CPU per MiB, 20,000 records to none', '×', 1.2],
  refusalToAdmission: ['Refusal when full, to admission', '×', 1],
  floodP99Ms: ['Round trip p99, flood', 'ms', 5],
  pipelinedFloodP99Ms: ['Round trip p99, pipelined flood', 'ms', 5],
  lapseP99Ms: ['Round trip p99, mass lapse', 'ms', 5],
  callSetUpUs: ['Call set-up, median', 'µs'],
  cpuPerCallUs: ['CPU per call', 'µs'],
  healthcheckToNode: ['--healthcheck, to node -e 0', '×', 2.5],
};

/** `results` is figure, then subject, then value. `share` is 1 at the target. */
export const judge = (results) =>
  Object.entries(FIGURES).flatMap(([key, [name, unit, target, yardstick]]) => {
    if (!results[key]) return [];
    const judged = yardstick ? results[key].daemon / results[key][yardstick] : results[key].daemon;
    return { name, unit, target, yardstick, values: results[key], judged, share: judged / target };
  });
