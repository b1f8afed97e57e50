import { getProxyForUrl } from 'proxy-from-env';
import type { WayOptions } from '../client/index.js';
import { formatEndpoint } from '../net/endpoint.js';
import { parseProxy } from '../net/transport/proxy-url.js';
import { StartError, messageOf } from '../util/errors.js';

/** Returns the ways that --proxy asks for, or else those of HTTPS_PROXY, ALL_PROXY and NO_PROXY. */
export function wayOptionsOf(given: string | undefined): WayOptions {
  if (given === undefined) return { fallbackProxy: proxyInEnvironment };
  const proxy = given.includes('://') ? given : `http://${given}`;
  try {
    parseProxy(proxy);
  } catch (error) {
    throw new StartError(`--proxy: ${messageOf(error)}`);
  }
  return { proxy };
}

function proxyInEnvironment(host: string, port: number): string | undefined {
  const found = getProxyForUrl(`https://${formatEndpoint({ host, port })}`);
  if (found === '') return undefined;
  // The library puts https:// before a value that has no scheme. Such a proxy speaks plain HTTP.
  const isAsWritten = Object.values(process.env).includes(found);
  return (isAsWritten ? found : found.replace(/^https:\/\/\s*/, 'http://')).trim();
}
