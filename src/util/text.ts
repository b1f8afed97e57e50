/** Replaces control characters, so that text from a relay or a peer cannot drive the terminal. */
export const printable = (text: string): string => text.replace(/\p{C}/gu, '?');

/** Formats bytes in decimal units, which is how providers bill. */
export function size(bytes: number): string {
  const rounded = Number(Math.round(bytes).toPrecision(3));
  const power = Math.min(5, Math.floor(Math.log10(Math.max(rounded, 1)) / 3));
  const unit = ['B', 'kB', 'MB', 'GB', 'TB', 'PB'][power] ?? '';
  return `${Number((rounded / 1000 ** power).toPrecision(3))} ${unit}`;
}

/** Formats a duration in its two largest units, as in `3 h 20 min`. */
export function duration(seconds: number): string {
  const parts = [
    [Math.floor(seconds / 86_400), 'd'],
    [Math.floor(seconds / 3600) % 24, 'h'],
    [Math.floor(seconds / 60) % 60, 'min'],
    [Math.floor(seconds) % 60, 's'],
  ] as const;
  const first = parts.findIndex(([amount]) => amount > 0);
  return first === -1
    ? '0 s'
    : parts
        .slice(first, first + 2)
        .flat()
        .join(' ');
}

/** Formats a time as in `2030-01-31 12:00 UTC`. */
export const dateTime = (time: number | string): string =>
  new Date(time).toISOString().replace(/T(\d\d:\d\d).*/, ' $1 UTC');

/** Capitalises the first letter, unless the text starts with a setting's key. */
export const capitalised = (text: string): string =>
  /^[a-z]+_/.test(text) ? text : text.charAt(0).toUpperCase() + text.slice(1);
