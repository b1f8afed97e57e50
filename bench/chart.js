const ROW = 22;
const LEFT = 270;
const FULL = 340;

/** One bar per figure, as a share of its target. */
export function chart(rows) {
  const height = ROW * rows.length + 44;
  const bars = rows.map(({ name, share }, i) => {
    const y = 34 + ROW * i;
    const width = Math.round(FULL * Math.min(share, 1.15));
    return `<text x="${LEFT - 8}" y="${y + 12}" text-anchor="end">${name}</text>
<rect x="${LEFT}" y="${y}" width="${width}" height="15" fill="${share > 1 ? '#c02b2b' : '#2563c9'}"/>
<text x="${LEFT + FULL + 64}" y="${y + 12}" text-anchor="end">${Math.round(100 * share)}%</text>`;
  });
  return `<svg xmlns="http://www.w3.org/2000/svg" width="690" height="${height}" font-family="sans-serif" font-size="13">
<rect width="100%" height="100%" fill="#fff"/>
<text x="${LEFT}" y="20">Share of the target; less is better</text>
<text x="${LEFT + FULL}" y="20" text-anchor="middle">target</text>
${bars.join('\n')}
<path d="M${LEFT + FULL} 26V${height - 8}" stroke="#000" stroke-dasharray="4"/>
</svg>\n`;
}
