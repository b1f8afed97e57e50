import { z } from 'zod';
import type { Address } from '../../net/address.js';
import type { Payer } from '../../net/connection-limiter.js';
import type { ShareKey } from '../../net/shares.js';
import { MINUTE_MS } from '../../util/clock.js';
import type { Context } from '../context.js';
import { findLogins, requireLogin } from '../http/auth.js';
import { tooManyRequests } from '../http/client.js';
import { limited, loggedIn, open, type Call, type Routes } from '../http/route.js';
import { HttpError } from '../protocol/errors.js';
import { base64Key, email, formatTime } from '../protocol/fields.js';
import { isSignedBy, randomHex } from '../protocol/secrets.js';
import { changeCredentials } from '../revocation.js';
import type { Account } from '../store/accounts.js';
import { deviceFields, enrol, issueLogin, loginView, setCookie } from './logins.js';

const NONCE_MS = 5 * MINUTE_MS;
const FIRST_ACCOUNT_MS = 30 * MINUTE_MS;
const MAX_ACCOUNTS_A_DAY = 3;

const newPassword = z
  .string()
  .refine((value) => Buffer.byteLength(value.normalize()) >= 8, 'must be 8 bytes or more');
const registration = deviceFields.extend({
  email: email.includes('@'),
  password: newPassword,
  recovery_public_key: base64Key.nullish(),
});
const credentials = deviceFields.extend({ email, password: z.string() });
const passwordChange = z
  .object({ current_password: z.string(), new_password: newPassword })
  .refine(
    (body) => body.new_password.normalize() !== body.current_password.normalize(),
    'the new password is the same',
  );
const recoveryKey = z.object({ recovery_public_key: base64Key, current_password: z.string() });
const recoveryRequest = z.object({ email });
const recovery = deviceFields.extend({ email, nonce: z.string(), signature: z.string() });

function requireMayRegister({ context, client }: Call, address: string): void {
  const { settings, accounts, clock, startedMs, registrations } = context;
  if (!accounts.isAllowed(address)) {
    const isFirst = settings.registration === 'first' && accounts.size === 0;
    if (settings.registration === 'open') {
      if (registrations.of(String(client.share)).accounts >= MAX_ACCOUNTS_A_DAY)
        throw tooManyRequests();
    } else if (!isFirst || clock.monotonicMs() - startedMs >= FIRST_ACCOUNT_MS) {
      const restart = isFirst ? ', or to restart it and register within 30 minutes' : '';
      throw new HttpError(
        403,
        `registration is closed: ask the relay's operator to run "nodus-relay allow <your email>"${restart}`,
      );
    }
  }
  if (accounts.byEmail(address)) throw new HttpError(409, 'the email is taken');
}

/**
 * Returns a separate rate-limit key for the account's own devices. The web app's server forwards all logins
 * from one address, so a stranger's wrong guesses would otherwise lock them out.
 */
function asOwner({ client }: Call, accountId: string): Payer {
  return {
    address: `${client.address} ${accountId}` as Address,
    share: `${client.share} ${accountId}` as ShareKey,
  };
}

/** The password may be changed while it is checked, so the account is read again afterwards. */
async function requirePassword(
  { context }: Call,
  guesser: Payer,
  account: Account | undefined,
  password: string,
): Promise<Account> {
  const isRight = await context.passwords.check(guesser, password, account?.password_hash);
  const current = account && context.accounts.find(account.id);
  if (!isRight) context.activity.warn('a login is refused', 'wrong email or password');
  if (!isRight || !current || current.password_hash !== account.password_hash)
    throw new HttpError(401, 'invalid email or password');
  return current;
}

function recoverable({ accounts }: Context, address: string): { id: string; key: string } {
  const account = accounts.byEmail(address);
  if (!account?.recovery_public_key) throw new HttpError(401, 'recovery_unavailable');
  return { id: account.id, key: account.recovery_public_key };
}

const logIn = open(async (call) => {
  const { context } = call;
  const body = call.body(credentials);
  const account = context.accounts.byEmail(body.email);
  const known = account && context.peers.findActive(account.id, 'device', body.device_id);
  const guesser =
    known?.public_key === body.device_public_key ? asOwner(call, known.account_id) : call.client;
  const { id } = await requirePassword(call, guesser, account, body.password);
  return [200, issueLogin(call, body.device_id, () => enrol(context, id, body))];
});

export const ACCOUNT_ROUTES: Routes = {
  'POST /auth/register': open(async (call) => {
    const { context } = call;
    const body = call.body(registration);
    requireMayRegister(call, body.email);
    const hash = await context.passwords.hash(call.client, body.password);
    const reply = issueLogin(call, body.device_id, () => {
      // Another registration may have won while the password was hashed.
      requireMayRegister(call, body.email);
      const id = context.accounts.create(body.email, hash, body.recovery_public_key);
      return enrol(context, id, body);
    });
    context.registrations.of(String(call.client.share)).accounts++;
    context.activity.log.info({ email: body.email }, 'an account is registered');
    return [201, reply];
  }),

  'POST /auth/login': async (call) => {
    try {
      return await logIn(call);
    } catch (error) {
      // An invalid body cannot identify a known device, so an address over its limit gets 429 and not 400.
      if (error instanceof HttpError && error.status === 400)
        call.context.passwords.refuseIfGuessing(call.client);
      throw error;
    }
  },

  'GET /auth/session': loggedIn(({ context, login }) => [200, loginView(context, login)]),

  'POST /auth/logout': open((call) => {
    for (const login of findLogins(call.context, call.request)) {
      call.context.accounts.revokeLogin(login);
      call.context.hub.closeRevoked(login.account_id);
    }
    setCookie(call, '');
    return [200, { status: 'logged out' }];
  }),

  'POST /auth/logout-all': loggedIn((call) => [
    200,
    issueLogin(call, call.login.device_id, () => call.accountId, { alone: true }),
  ]),

  'POST /auth/password': loggedIn(async (call) => {
    const { context, accountId } = call;
    const body = call.body(passwordChange);
    await requirePassword(
      call,
      asOwner(call, accountId),
      context.accounts.get(accountId),
      body.current_password,
    );
    const hash = await context.passwords.hash(asOwner(call, accountId), body.new_password);
    const prepare = (): string => {
      // A concurrent password change may have revoked this login.
      requireLogin(context, call.request);
      changeCredentials(context, accountId, { password_hash: hash });
      return accountId;
    };
    return [200, issueLogin(call, call.login.device_id, prepare, { alone: true })];
  }),

  'PUT /account/recovery': loggedIn(async (call) => {
    const { context, accountId } = call;
    const { recovery_public_key, current_password } = call.body(recoveryKey);
    const account = context.accounts.get(accountId);
    await requirePassword(call, asOwner(call, accountId), account, current_password);
    requireLogin(context, call.request);
    changeCredentials(context, accountId, { recovery_public_key });
    return [200, { recovery_public_key }];
  }),

  'POST /auth/recovery/challenge': limited('recovery', ({ context, body }) => {
    const { id, key } = recoverable(context, body(recoveryRequest).email);
    const nonce = randomHex();
    context.recoveryNonces.set(nonce, id, NONCE_MS);
    return [
      200,
      {
        nonce,
        expires_at: formatTime(context.clock.wallMs() + NONCE_MS),
        recovery_public_key: key,
      },
    ];
  }),

  'POST /auth/recovery': limited('recovery', (call) => {
    const { context } = call;
    const body = call.body(recovery);
    const { id, key } = recoverable(context, body.email);
    if (!isSignedBy(Buffer.from(key, 'base64'), body.nonce, body.signature))
      throw new HttpError(401, 'invalid_signature');
    if (context.recoveryNonces.get(body.nonce) !== id)
      throw new HttpError(401, 'invalid_or_expired_challenge');
    const reply = issueLogin(call, body.device_id, () => enrol(context, id, body), { alone: true });
    context.recoveryNonces.delete(body.nonce);
    return [200, reply];
  }),
};
