// A leg carries one call from the member that took it to the member that holds its reservation:
// a sealed frame one way, a RelayReservation back, and from then on the circuit's own bytes.
import { connect } from 'node:net';
import { requireEndpoint } from '../base/endpoint.js';
import { ignore } from '../base/errors.js';
import { CIRCUIT_SOCKET, KEEPALIVE_MS } from '../base/sockets.js';
import type { FarEnd } from '../relay/ports.js';
import { LEG_KIND, type ForwardedCall } from '../server/ports.js';
import { field } from '../wire/fields.js';
import { FrameReader } from '../wire/frame-reader.js';
import { encodePacket, readBody } from '../wire/frame.js';
import { decodeMessage } from '../wire/messages.js';
import { WireError, attempt } from '../wire/rules.js';
import { Seal } from './seal.js';

const ANSWER_MS = 2000;
const MAX_ANSWER_BYTES = 1024;
/** The holder meters the circuit. This end only must not outlive it, nor cut its last bytes. */
const DURATION_MARGIN_MS = 1000;

/** It names one start of one member and one of its reservations, so a copy of it opens nothing more. */
interface LegRequest extends ForwardedCall {
  readonly member: string;
}

export class Legs {
  readonly #seal: Seal<LegRequest>;
  readonly #self: string;

  constructor(secret: Uint8Array, self: string) {
    this.#seal = new Seal(secret, 'pool legs');
    this.#self = self;
  }

  read(frame: Buffer): ForwardedCall | undefined {
    const request = this.#seal.open(readBody(frame).bytes(1));
    return request?.member === this.#self ? request : undefined;
  }

  /** Resolves to the holder's reason where it declines, and rejects where it cannot be asked. */
  open(route: string, request: LegRequest): Promise<FarEnd | string> {
    return new Promise((resolve, reject) => {
      const reader = new FrameReader();
      const keepAlive = { keepAlive: true, keepAliveInitialDelay: KEEPALIVE_MS };
      const socket = connect({ ...requireEndpoint(route), ...CIRCUIT_SOCKET, ...keepAlive });
      const fail = (error: Error): void => {
        clearTimeout(timeout);
        socket.destroy();
        reject(error);
      };
      const timeout = setTimeout(
        () => fail(new Error(`no answer within ${ANSWER_MS} ms`)),
        ANSWER_MS,
      );
      const onEnd = (): void => fail(new Error('closed without an answer'));
      const onData = (chunk: Buffer): void => {
        reader.push(chunk);
        if (!reader.hasFrame && reader.claimedBytes <= MAX_ANSWER_BYTES) return;
        const answer = reader.hasFrame && attempt(() => decodeMessage(reader.takeFrame()));
        if (!answer || answer instanceof WireError || answer.type !== 'reservation') {
          fail(new Error('what answers there is not a member'));
          return;
        }
        clearTimeout(timeout);
        socket.pause().off('data', onData).off('end', onEnd).off('error', fail).on('error', ignore);
        const { accepted, reason, maxBytes, maxDurationMs } = answer.body;
        if (!accepted) socket.destroy();
        const ceilings = {
          maxBytes,
          maxDurationMs: maxDurationMs + DURATION_MARGIN_MS,
          isForwarded: true as const,
        };
        resolve(accepted ? { leg: { socket, early: reader.takeRest() }, ceilings } : reason);
      };
      socket.on('data', onData).on('end', onEnd).on('error', fail);
      socket.write(encodePacket(LEG_KIND, [field.bytes(1, this.#seal.close(request))]));
    });
  }
}
