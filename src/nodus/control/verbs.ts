// What the operator's commands do to the data. Each runs in the one process that has the database open,
// and returns the text to print.
import { randomBytes } from 'node:crypto';
import { StartError } from '../../util/errors.js';
import { dateTime, printable } from '../../util/text.js';
import type { Context } from '../context.js';
import { hashPassword } from '../passwords.js';
import { email } from '../protocol/fields.js';
import { changeCredentials, deleteAccount, revokeLogins, revokePeer } from '../revocation.js';
import type { Account } from '../store/accounts.js';
import type { Peer } from '../store/peers.js';
import { eraseUnwanted, releaseRevokedNodes } from '../sweeps.js';

/** `ended` aborts when the command's connection closes. A verb refuses by throwing a StartError. */
type Run = (context: Context, argument: string, ended: AbortSignal) => string | Promise<string>;

function accountOf({ accounts }: Context, given: string): Account {
  const account = accounts.byEmail(email.safeParse(given).data ?? '');
  if (!account)
    throw new StartError('no account has that email; "nodus-relay accounts" lists them');
  return account;
}

export function describePeer({ accounts }: Context, peer: Peer): string {
  const activeState = peer.is_primary ? 'primary' : 'active';
  const columns = [
    peer.id,
    accounts.get(peer.account_id).email,
    peer.revoked_at === null ? activeState : 'revoked',
    peer.last_seen_at === null ? 'never seen' : `last seen ${dateTime(peer.last_seen_at)}`,
    peer.display_name ?? '',
  ];
  return printable(columns.join('  ').trimEnd());
}

export const VERBS = {
  accounts({ accounts }) {
    const emails = accounts.ids().map((id) => printable(accounts.get(id).email));
    return emails.join('\n') || 'There is no account yet.';
  },

  nodes(context) {
    const nodes = context.accounts.ids().flatMap((id) => context.peers.list(id, 'node'));
    return nodes.map((node) => describePeer(context, node)).join('\n') || 'There is no node yet.';
  },

  allow({ accounts }, given) {
    const address = email.includes('@').safeParse(given).data;
    if (!address) throw new StartError('that is not an email address');
    if (accounts.byEmail(address)) throw new StartError('that email has an account already');
    accounts.allow(address);
    return `${printable(address)} may register in the next 24 hours.`;
  },

  async 'reset-password'(context, given) {
    const password = randomBytes(15).toString('base64url');
    const password_hash = await hashPassword(password);
    const { id } = accountOf(context, given);
    context.db.transaction(() => {
      changeCredentials(context, id, { password_hash });
      revokeLogins(context, id);
    });
    return password;
  },

  async 'revoke-node'(context, given) {
    const { peers } = context;
    const node = peers.find(given.trim()) ?? peers.find(given.trim().toLowerCase());
    if (node?.kind !== 'node')
      throw new StartError('no node has that id; "nodus-relay nodes" lists them');
    revokePeer(context, node);
    await releaseRevokedNodes(context, node.account_id);
    const primary = peers.primaryOf(node.account_id);
    const heir = primary
      ? `The primary is ${primary.id}.`
      : 'Its account has no other active node.';
    return `Revoked ${node.id}. ${heir}`;
  },

  async 'delete-account'(context, given) {
    const account = accountOf(context, given);
    deleteAccount(context, account.id);
    await eraseUnwanted(context);
    await context.files.remove();
    return `Deleted ${printable(account.email)}, with its catalog and its buffered shards. Its nodes keep their files.`;
  },

  /** Keeps `relay.db` unchanged and shard files undeleted, until the backup command disconnects. */
  hold({ db, files, activity }, _argument, ended) {
    ended.throwIfAborted();
    if (db.isHeld) throw new StartError('another backup is running');
    const releases = [db.holdMainFile(), files.hold()];
    ended.addEventListener('abort', () => {
      try {
        for (const release of releases.reverse()) release();
      } catch (error) {
        activity.failed('backup', error);
      }
    });
    return '';
  },

  /** A backup reads all of the database, and so may find damage that no request has met. */
  'report-damage'({ db }) {
    db.state = 'damaged';
    return '';
  },

  /** A backup uses this to confirm that its connection, and so its `hold`, is still in place. */
  ping: () => '',
} satisfies Record<string, Run>;

export type Verb = keyof typeof VERBS;
