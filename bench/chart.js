const ROW = 44;
const LEFT = 230;
const WIDTH = 280;
const LABELS = { daemon: 'this daemon', haproxy: 'HAProxy', bare: 'bare Node server' };

function bar(y, subject, value, longest, unit) {
  const width = Math.round((WIDTH * value) / longest);
  const fill = subject === 'daemon' ? '#2563c9' : '#9aa3b2';
  return `<rect x="${LEFT}" y="${y}" width="${width}" height="15" fill="${fill}"/>
<text x="${LEFT + width + 6}" y="${y + 12}">${value.toPrecision(3)} ${unit}, ${LABELS[subject]}</text>`;
}

/** Draws each figure beside its yardstick's. */
export function chart(rows) {
  const groups = rows.map(({ name, unit, yardstick, values }, i) => {
    const y = 12 + ROW * i;
    const longest = Math.max(values.daemon, values[yardstick]);
    return `<text x="${LEFT - 8}" y="${y + 20}" text-anchor="end">${name}</text>
${bar(y, 'daemon', values.daemon, longest, unit)}
${bar(y + 17, yardstick, values[yardstick], longest, unit)}`;
  });
  return `<svg xmlns="http://www.w3.org/2000/svg" width="690" height="${ROW * rows.length + 12}" font-family="sans-serif" font-size="13">
<rect width="100%" height="100%" fill="#fff"/>
${groups.join('\n')}
</svg>\n`;
}
