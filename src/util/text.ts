/** Removes control characters, so that text from a relay or a peer cannot drive the terminal. */
export const printable = (text: string): string => text.replace(/\p{C}/gu, '?');

/** Formats bytes in decimal units, which is how providers bill. */
export function size(bytes: number): string {
  const power = Math.min(5, Math.floor(Math.log10(Math.max(bytes, 1)) / 3));
  const unit = ['B', 'kB', 'MB', 'GB', 'TB', 'PB'][power] ?? '';
  return `${Number((bytes / 1000 ** power).toPrecision(3))} ${unit}`;
}
