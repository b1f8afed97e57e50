// Makes one chosen statement of this process fail, in the ways that SQLite does.
import Database from 'libsql';

/** `rollsBack`: SQLite has ended the transaction by itself. `failures`: how many statements in a row fail. */
export const FAULTS = [
  { code: 'SQLITE_BUSY', failures: 1 },
  { code: 'SQLITE_FULL', failures: 1, rollsBack: true },
  { code: 'SQLITE_IOERR', failures: 1, rollsBack: true },
  // The rollback fails too.
  { code: 'SQLITE_IOERR', failures: 2 },
];

export function injectFaults(t) {
  const { exec, prepare } = Database.prototype;
  let plan;
  const injector = {
    /** The connection that ran the last statement. */
    connection: undefined,
    /** The statement with this number, from 1, is the first to fail. */
    arm(fault, number) {
      plan = { ...fault, ahead: number - 1, hasFired: false };
    },
    /** Returns whether a statement has failed. */
    disarm() {
      const { hasFired } = plan;
      plan = undefined;
      return hasFired;
    },
  };

  function before(connection) {
    injector.connection = connection;
    if (!plan || plan.ahead-- > 0 || plan.failures-- <= 0) return;
    plan.hasFired = true;
    if (plan.rollsBack && connection.inTransaction) exec.call(connection, 'ROLLBACK');
    throw Object.assign(new Error('an injected fault'), { code: plan.code });
  }

  Database.prototype.exec = function (sql) {
    before(this);
    return exec.call(this, sql);
  };
  Database.prototype.prepare = function (sql) {
    const statement = prepare.call(this, sql);
    const faulty = (method) => (parameters) => {
      before(this);
      return statement[method](parameters);
    };
    return { run: faulty('run'), get: faulty('get'), all: faulty('all') };
  };
  t.teardown(() => Object.assign(Database.prototype, { exec, prepare }));
  return injector;
}
