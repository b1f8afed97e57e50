import { readFileSync } from 'node:fs';

/** Sums both kernel queues of every IPv4 socket whose local port is `port`, closed ones too. */
export function queuedBytes(port) {
  const rows = readFileSync('/proc/self/net/tcp', 'utf8').matchAll(
    /: \w+:(\w{4}) \S+ \w\w (\w{8}):(\w{8})/g,
  );
  let bytes = 0;
  for (const [, localPort, send, receive] of rows) {
    if (parseInt(localPort, 16) === port) bytes += parseInt(send, 16) + parseInt(receive, 16);
  }
  return bytes;
}

/** Reads at a steady rate. The returned function lets the socket run freely again. */
export function sip(t, { socket }, bytesPerSecond) {
  const timer = setInterval(() => socket.read(bytesPerSecond / 10), 100);
  t.teardown(() => clearInterval(timer));
  socket.pause();
  return () => {
    clearInterval(timer);
    socket.resume();
  };
}
