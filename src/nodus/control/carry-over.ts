// Keeps a restore from letting back in anyone who was shut out after the backup.
import { systemClock } from '../../util/clock.js';
import type { Context } from '../context.js';
import { changeCredentials, deleteAccount, revokePeer } from '../revocation.js';
import { Accounts, type Account } from '../store/accounts.js';
import { openExisting } from '../store/data-folder.js';
import { migrate } from '../store/migrations.js';
import { Peers, type Peer } from '../store/peers.js';

/** One account's credentials, logins and peers, read from a database that is newer than the backup. */
export interface AccountAccess {
  readonly account: Account;
  readonly loginDigests: ReadonlySet<string>;
  readonly peers: readonly Peer[];
}

export interface Access {
  readonly accounts: readonly AccountAccess[];
  readonly deletedIds: readonly string[];
}

/** Reads only accounts, logins and peers, so it works even if other tables are damaged. */
export function readAccess(dir: string): Access {
  const db = openExisting(dir);
  try {
    migrate(db);
    const [accounts, peers] = [new Accounts(db, systemClock), new Peers(db, systemClock)];
    return {
      deletedIds: accounts.deletedIds(),
      accounts: accounts.ids().map((id) => ({
        account: accounts.get(id),
        loginDigests: new Set(accounts.logins(id).map(({ digest }) => digest)),
        peers: peers.all(id),
      })),
    };
  } finally {
    try {
      db.close();
    } catch {
      // Closing a damaged database can fail. That only leaves its write-ahead log beside it.
    }
  }
}

function carryOverAccount(
  context: Context,
  { account, loginDigests, peers: later }: AccountAccess,
): void {
  const { accounts, peers } = context;
  const { id, password_hash, recovery_public_key, credentials_changed_at: changedAtMs } = account;
  if (changedAtMs >= accounts.get(id).credentials_changed_at)
    changeCredentials(context, id, { password_hash, recovery_public_key }, changedAtMs);
  for (const login of accounts.logins(id))
    if (!loginDigests.has(login.digest)) accounts.revokeLogin(login);
  for (const peer of later.filter(({ revoked_at }) => revoked_at !== null)) {
    // A peer that the backup does not know is added, so that a rebuild drops its key envelopes.
    if (!peers.find(peer.id)) peers.addCopy(peer);
    if (peers.findIn(id, peer.kind, peer.id)) revokePeer(context, peer);
  }
}

/** `sources` are newest first. Each account is updated from the first source that has it. */
export function carryOver(context: Context, sources: readonly Access[]): void {
  const { accounts, pairings } = context;
  for (const id of new Set(sources.flatMap(({ deletedIds }) => deletedIds)))
    deleteAccount(context, id);
  const byId = new Map(
    sources
      .toReversed()
      .flatMap((source) => source.accounts.map((each) => [each.account.id, each])),
  );
  for (const id of accounts.ids()) {
    const later = byId.get(id);
    if (later) carryOverAccount(context, later);
    // Revoke all pairing codes and tokens, since any may have been used after the backup.
    pairings.revoke(id);
  }
}
