export const TLS_FIRST_BYTE = 0x16;
const GET_FIRST_BYTE = 0x47;

/** A frame's length starts with 0 or 1, so its first byte tells it from TLS and from HTTP. */
export const opensUpgrade = ([first]: Buffer): boolean =>
  first === TLS_FIRST_BYTE || first === GET_FIRST_BYTE;
