import { formatEndpoint, type Endpoint } from '../endpoint.js';

const PORTS = { http: 80, https: 443, socks5: 1080, socks5h: 1080 };

export interface Proxy extends Endpoint {
  readonly scheme: keyof typeof PORTS;
  readonly user: string;
  readonly password: string;
  /** Its URL without the credentials, for messages. */
  readonly name: string;
}

/** Its error never quotes the text, which may hold a password. */
export function parseProxy(text: string): Proxy {
  try {
    const url = new URL(text);
    const scheme = url.protocol.slice(0, -1) as Proxy['scheme'];
    // An unencoded / ? or # in a password would make the rest of it look like a path.
    const hasRest = url.pathname.length > 1 || url.search !== '' || url.hash !== '';
    if (!Object.hasOwn(PORTS, scheme) || !url.hostname || hasRest) throw new TypeError();
    const host = url.hostname.replace(/^\[|\]$/g, '');
    const port = Number(url.port || PORTS[scheme]);
    const [user, password] = [decodeURIComponent(url.username), decodeURIComponent(url.password)];
    const name = `${scheme}://${formatEndpoint({ host, port })}`;
    return { scheme, host, port, user, password, name };
  } catch {
    throw new TypeError(
      'a proxy is http://, https:// or socks5:// and then [user:password@]host:port, with the user and password percent-encoded',
    );
  }
}
