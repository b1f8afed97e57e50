/** A column's heading, what it shows of a row, and whether it is a figure, which aligns right. */
export type Column<Row> = readonly [
  heading: string,
  cell: (row: Row) => string | number,
  align?: 'right',
];

export function table<Row>(
  rows: readonly Row[],
  maxRows: number,
  whenEmpty: string,
  columns: readonly Column<Row>[],
): string[] {
  if (rows.length === 0) return [whenEmpty];
  const shown = rows.slice(0, maxRows);
  const padded = columns.map(([heading, cell, align]) => {
    const cells = [heading, ...shown.map((row) => String(cell(row)))];
    const width = cells.reduce((most, { length }) => Math.max(most, length), 0);
    return cells.map((text) => (align ? text.padStart(width) : text.padEnd(width)));
  });
  const lines = Array.from({ length: shown.length + 1 }, (_, line) =>
    padded
      .map((cells) => cells[line])
      .join('  ')
      .trimEnd(),
  );
  const hidden = rows.length - shown.length;
  return hidden > 0 ? [...lines, `… and ${hidden} more, which --all prints`] : lines;
}
