const BAR = 17;
const GAP = 10;
const TOP = 12;
const LEFT = 230;
const WIDTH = 280;
const LABELS = {
  daemon: 'this daemon',
  haproxy: 'HAProxy',
  nginx: 'nginx',
  bare: 'bare Node server',
};

function bar(y, { value, text, isOurs }, longest) {
  const width = Math.round((WIDTH * value) / longest);
  const fill = isOurs ? '#2563c9' : '#9aa3b2';
  return `<rect x="${LEFT}" y="${y}" width="${width}" height="15" fill="${fill}"/>
<text x="${LEFT + width + 6}" y="${y + 12}">${text}</text>`;
}

const longestOf = (bars) => Math.max(...bars.map(({ value }) => value));

/** Draws named groups of bars. Each group has its own scale, unless `sharesScale` is set. */
export function barChart(groups, { sharesScale = false } = {}) {
  const allBars = groups.flatMap(({ bars }) => bars);
  const parts = [];
  let y = TOP;
  for (const { name, bars } of groups) {
    const longest = longestOf(sharesScale ? allBars : bars);
    const nameY = y + Math.floor((BAR * bars.length) / 2) + 3;
    parts.push(`<text x="${LEFT - 8}" y="${nameY}" text-anchor="end">${name}</text>`);
    parts.push(...bars.map((each, i) => bar(y + BAR * i, each, longest)));
    y += BAR * bars.length + GAP;
  }
  return `<svg xmlns="http://www.w3.org/2000/svg" width="690" height="${y}" font-family="sans-serif" font-size="13">
<rect width="100%" height="100%" fill="#fff"/>
${parts.join('\n')}
</svg>\n`;
}

/** Draws each figure beside its yardstick's. */
export function chart(rows) {
  const groups = rows.map(({ name, unit, yardstick, values }) => ({
    name,
    bars: ['daemon', yardstick].map((subject) => ({
      value: values[subject],
      text: `${values[subject].toPrecision(3)} ${unit}, ${LABELS[subject]}`,
      isOurs: subject === 'daemon',
    })),
  }));
  return barChart(groups);
}
