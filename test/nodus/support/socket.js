import assert from 'node:assert/strict';
import { once } from 'node:events';
import { WebSocket } from 'ws';

const PATIENCE_MS = 30_000;

/** Real peers drop a message with a null field, or a time that is not in UTC with a Z. */
function checkStrictly(envelope) {
  assert.match(envelope.timestamp, /^\d{4}-\d\d-\d\dT[\d:.]+Z$/);
  assert.match(envelope.schema_version, /^1\.\d/);
  if (envelope.payload.from_peer || envelope.type === 'shard_fetch') return;
  for (const [name, value] of Object.entries(envelope.payload)) assert.notEqual(value, null, name);
}

/** A peer's end of the socket. */
export class Socket {
  inbox = [];
  answersPings = true;
  #sent = 0;
  #wakers = new Set();

  static async open(site, { headers, from } = {}) {
    const ws = new WebSocket(`${site.url.replace('http', 'ws')}/ws`, {
      headers,
      localAddress: from,
      ...site.tls,
    });
    site.connections.add(() => ws.terminate());
    const socket = new Socket(ws);
    await once(ws, 'open');
    return socket;
  }

  constructor(ws) {
    this.ws = ws.on('error', () => {});
    /** Resolves to the close code. */
    this.closed = new Promise((resolve) => ws.on('close', resolve));
    ws.on('close', () => this.#wakers.forEach((wake) => wake()));
    ws.on('message', (data, isBinary) => {
      assert.ok(!isBinary);
      const envelope = JSON.parse(data);
      checkStrictly(envelope);
      if (envelope.type === 'ping' && this.answersPings) this.send('pong', envelope.payload);
      else if (!this.handlers?.[envelope.type]) this.inbox.push(envelope);
      else this.handlers[envelope.type](envelope.payload);
      this.#wakers.forEach((wake) => wake());
    });
  }

  get isOpen() {
    return this.ws.readyState === WebSocket.OPEN;
  }

  /** Returns the message's id. */
  send(type, payload, overrides) {
    const message_id = `message ${++this.#sent}`;
    const timestamp = '2030-01-15T00:00:00.123456789+00:00';
    this.ws.send(
      JSON.stringify({
        type,
        schema_version: '1.0.0',
        message_id,
        timestamp,
        payload,
        ...overrides,
      }),
    );
    return message_id;
  }

  /** Removes the first envelope that matches from the inbox, once there is one. */
  take(matches) {
    return new Promise((resolve, reject) => {
      const finish = (settle, outcome) => {
        clearTimeout(timeout);
        this.#wakers.delete(look);
        settle(outcome);
      };
      const giveUp = (why) =>
        finish(reject, new Error(`${why}; unread: ${JSON.stringify(this.inbox).slice(0, 600)}`));
      const timeout = setTimeout(giveUp, PATIENCE_MS, 'the message did not come');
      const look = () => {
        const index = this.inbox.findIndex(matches);
        if (index >= 0) finish(resolve, this.inbox.splice(index, 1)[0]);
        else if (this.ws.readyState === WebSocket.CLOSED) giveUp('the socket closed');
      };
      this.#wakers.add(look);
      look();
    });
  }

  async next(type) {
    return (await this.take((envelope) => envelope.type === type)).payload;
  }

  async errorFor(id) {
    return (await this.take(({ payload }) => payload.correlation_id === id)).payload.error_code;
  }

  /** Waits until the relay has handled all that was sent, and removes the payloads of one type. */
  async all(type) {
    await this.errorFor(this.send('marker', {}));
    const found = this.inbox.filter((envelope) => envelope.type === type);
    this.inbox = this.inbox.filter((envelope) => envelope.type !== type);
    return found.map(({ payload }) => payload);
  }

  async errors() {
    return (await this.all('error')).map(({ error_code }) => error_code);
  }

  /** Sends a message, and resolves to its error code, or to undefined if it had none. */
  async attempt(type, payload, overrides) {
    this.send(type, payload, overrides);
    return (await this.errors())[0];
  }

  close() {
    this.ws.close();
    return this.closed;
  }
}
