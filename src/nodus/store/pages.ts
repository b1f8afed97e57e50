// Long results are read a page at a time, so that other work can run in between.
import type { Database, Parameter } from './database.js';

export const PAGE_ROWS = 250;

export function* pages<Row>(readAfter: (last: Row | undefined) => Row[]): Generator<Row[]> {
  for (let page = readAfter(undefined); page.length > 0; page = readAfter(page.at(-1))) yield page;
}

/** Pages through `select`, which ends in a WHERE clause, by a time and then by row id. */
export function pagesByTime<Column extends string, Row extends Record<Column | 'id', number>>(
  db: Database,
  select: string,
  parameters: readonly Parameter[],
  column: Column,
  order: 'ASC' | 'DESC',
): Generator<Row[]> {
  const beyond = order === 'ASC' ? '>' : '<';
  const read = (condition: string, ...more: Parameter[]): Row[] =>
    db.all(
      `${select} ${condition} ORDER BY ${column} ${order}, id ${order} LIMIT ${PAGE_ROWS}`,
      ...parameters,
      ...more,
    );
  return pages<Row>((last) => {
    if (!last) return read('');
    // One comparison of both columns would scan again all the rows that share a time.
    const sameTime = read(`AND ${column} = ? AND id ${beyond} ?`, last[column], last.id);
    return sameTime.length > 0 ? sameTime : read(`AND ${column} ${beyond} ?`, last[column]);
  });
}
