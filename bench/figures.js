const byTransport = (key, name, unit) =>
  Object.fromEntries(
    ['tcp', 'ws', 'wss'].map((transport) => [
      transport + key,
      [`${name}, ${transport}`, unit, 'nginx'],
    ]),
  );

/** Each figure's name and unit, and the subject that is its yardstick, if it has one. */
export const FIGURES = {
  cpuPerMiBUs: ['CPU per MiB relayed', 'µs', 'haproxy'],
  cpuPerMessageUs: ['CPU per 128-byte message', 'µs', 'haproxy'],
  roundTripUs: ['Round trip, median', 'µs', 'haproxy'],
  splitRequestUs: ['Request in two pieces', 'µs', 'haproxy'],
  registerUs: ['CPU per registration', 'µs', 'bare'],
  discover20Us: ['CPU per discovery, 20 records', 'µs', 'bare'],
  discover5000Us: ['CPU per discovery, 5000 records', 'µs', 'bare'],
  atRestMiB: ['Memory at rest', 'MiB'],
  perReservationKiB: ['Memory per reservation', 'KiB'],
  perCircuitKiB: ['Memory per circuit', 'KiB'],
  perRecordKiB: ['Memory per record', 'KiB'],
  registerGrowth: ['Registration, 200,000 to 20,000', '×'],
  discoverGrowth: ['Discovery, 200,000 to 20,000', '×'],
  displaceGrowth: ['Displacement, 200,000 to 20,000', '×'],
  firstPageGrowth: ['Uncached first page, 200,000 to 20,000', '×'],
  anyPageGrowth: ['Page at any cursor, 200,000 to 20,000', '×'],
  loadedBulkGrowth: ['CPU per MiB, 20,000 records to none', '×'],
  loadedMessageUs: ['CPU per 16 KiB message, 3000 records', 'µs'],
  refusalToAdmission: ['Refusal when full, to admission', '×'],
  floodP99Ms: ['Round trip p99, flood', 'ms'],
  pipelinedFloodP99Ms: ['Round trip p99, pipelined flood', 'ms'],
  lapseP99Ms: ['Round trip p99, mass lapse', 'ms'],
  callSetUpUs: ['Call set-up, median', 'µs'],
  cpuPerCallUs: ['CPU per call', 'µs'],
  savingMs: ['200,000 records add to a stop', 'ms'],
  restoringMs: ['200,000 records add to a start', 'ms'],
  restingCpuPercent: ['A member at rest, 100,000 records', '% of a core'],
  poolCpuPercent: ['That, less a lone daemon at rest', '% of a core'],
  endToEndUs: ['CPU per MiB of a relayed stream, end to end', 'µs'],
  handoverRoundTrips: ['Worst delay while circuits change', 'round trips'],
  forwardedMBps: ['A forwarded port carries', 'MB/s'],
  forwardedRoundTripUs: ['Round trip through a forwarded port, median', 'µs'],
  datagramsPerSecond: ['Datagrams of 1200 bytes, sent', 'a second'],
  datagramsLostPercent: ['Datagrams of 1200 bytes, lost', '%'],
  firstDatagramsLostPercent: ['Lost in the 2 s before that', '%'],
  cpuPerDatagramUs: ['CPU per datagram, end to end', 'µs'],
  tcpTunnelMBps: ['A relayed tunnel carries, tcp', 'MB/s'],
  wssTunnelMBps: ['A relayed tunnel carries, wss', 'MB/s'],
  wssToTcp: ['A relayed tunnel, wss to tcp', '×'],
  ...byTransport('PerMiBUs', 'CPU per MiB', 'µs'),
  ...byTransport('ReservationKiB', 'Memory per reservation', 'KiB'),
  ...byTransport('CircuitKiB', 'Memory per used circuit', 'KiB'),
  sharePeakMiB: ['share, peak through 10 GiB and a stall', 'MiB'],
  joinPeakMiB: ['join, peak through 10 GiB and a stall', 'MiB'],
  healthcheckToNode: ['--healthcheck, to node -e 0', '×'],
};

/** `results` maps each figure to its value for each subject. */
export const toRows = (results) =>
  Object.entries(FIGURES).flatMap(([key, [name, unit, yardstick]]) => {
    const values = results[key];
    if (!values) return [];
    const ratio = values[yardstick] && values.daemon / values[yardstick];
    return { name, unit, yardstick, values, ratio };
  });
