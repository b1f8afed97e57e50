// A page in Chromium that does what the web app's pages do. The callbacks of `evaluate` run in the page.
const PATIENCE_MS = 10_000;

export class Tab {
  /** It accepts any certificate, since those of tests are self-signed. */
  static async open(browser, url) {
    const page = await browser.newPage({ ignoreHTTPSErrors: true });
    await page.goto(url);
    return new Tab(page);
  }

  constructor(page) {
    this.page = page;
  }

  /** Resolves to the title of the page. */
  async visit(url) {
    await this.page.goto(new URL(url, this.page.url()).href);
    return this.page.title();
  }

  /** `body` is sent as it is if it is a Buffer, and otherwise as JSON. */
  post(path, body = {}, headers = {}) {
    const bytes = Buffer.isBuffer(body) ? body : Buffer.from(JSON.stringify(body));
    return this.page.evaluate(
      async ({ path, base64, headers }) => {
        const body = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
        const response = await fetch(path, { method: 'POST', headers, body });
        return { status: response.status, body: await response.json() };
      },
      { path, base64: bytes.toString('base64'), headers },
    );
  }

  /** Submits an empty form, which a page may do to any origin, and resolves to the status. */
  async submit(action) {
    const [response] = await Promise.all([
      this.page.waitForNavigation(),
      this.page.evaluate((action) => {
        const { document } = globalThis;
        const form = Object.assign(document.createElement('form'), { method: 'POST', action });
        document.body.appendChild(form).submit();
      }, action),
    ]);
    return response.status();
  }

  async download(path) {
    const base64 = await this.page.evaluate(async (path) => {
      const bytes = new Uint8Array(await (await fetch(path)).arrayBuffer());
      return btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(''));
    }, path);
    return Buffer.from(base64, 'base64');
  }

  /** Opens a socket, and resolves to 'admitted' at its first message, or else to its close code. */
  connect(url = `wss://${new URL(this.page.url()).host}/ws`) {
    return this.page.evaluate((url) => {
      const socket = (globalThis.socket = new WebSocket(url));
      return new Promise((resolve) => {
        socket.onmessage = () => resolve('admitted');
        socket.onclose = ({ code }) => resolve((socket.closeCode = code));
      });
    }, url);
  }

  async closeCode() {
    const options = { timeout: PATIENCE_MS, polling: 20 };
    const code = await this.page.waitForFunction(() => globalThis.socket.closeCode, null, options);
    return code.jsonValue();
  }

  /** Resolves to the relay's answer: an ack, or an error. */
  batch(events) {
    return this.page.evaluate((events) => {
      const envelope = { type: 'event_batch', schema_version: '1.8', message_id: 'batch' };
      globalThis.socket.send(JSON.stringify({ ...envelope, payload: { events } }));
      return new Promise((resolve) => {
        globalThis.socket.onmessage = ({ data }) => {
          const { type, payload } = JSON.parse(data);
          if (type === 'batch_ack' || type === 'error') resolve(payload);
        };
      });
    }, events);
  }
}
