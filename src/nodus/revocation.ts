// Takes access away. Each function is one transaction, and closes the sockets concerned once it has committed.
import type { Context } from './context.js';
import type { Account } from './store/accounts.js';
import type { Identity } from './store/peers.js';

/** Ends all of an account's logins, and the pairing codes and tokens that any of them may have made. */
export function revokeLogins({ db, accounts, pairings, hub }: Context, accountId: string): void {
  db.transaction(() => {
    accounts.revokeLogins(accountId);
    pairings.revoke(accountId);
    db.afterCommit(() => hub.closeRevoked(accountId));
  });
}

/** Replacing the recovery key also deletes the old key's envelopes. */
export function changeCredentials(
  { db, accounts, catalogs }: Context,
  accountId: string,
  change: Partial<Pick<Account, 'password_hash' | 'recovery_public_key'>>,
  atMs?: number,
): void {
  db.transaction(() => {
    const old = accounts.get(accountId);
    const changed = { ...old, ...change };
    accounts.setCredentials(changed, atMs);
    if (!old.recovery_public_key || old.recovery_public_key === changed.recovery_public_key) return;
    accounts.retireKey(accountId, old.recovery_public_key);
    catalogs.deleteEnvelopes(accountId, old.recovery_public_key, 'recovery');
  });
}

function disconnect({ db, hub, offers }: Context, peerId: string): void {
  db.afterCommit(() => {
    for (const socket of hub.socketsOf(peerId)) socket.close(4001, 'unauthorized');
    offers.forget(peerId);
  });
}

/** For a node, call `releaseRevokedNodes` afterwards, to reassign its buffered shards and finish its purges. */
export function revokePeer(context: Context, { id, account_id: accountId }: Identity): void {
  const { db, peers, accounts, pairings, catalogs, notices } = context;
  db.transaction(() => {
    peers.revoke(id);
    accounts.revokeLogins(accountId, id);
    pairings.revoke(accountId, id);
    notices.subscriptions.removeOf(accountId, id);
    catalogs.deleteEnvelopes(accountId, id);
    disconnect(context, id);
  });
}

/** `eraseUnwanted` then removes its events, its catalog and its shards. */
export function deleteAccount(context: Context, accountId: string): void {
  const { db, accounts, peers } = context;
  db.transaction(() => {
    for (const { id } of peers.all(accountId)) disconnect(context, id);
    accounts.delete(accountId);
  });
}
