import type { Core } from '../services/service.js';
import { SettingsError } from '../settings/load.js';
import type { Reloaded } from '../settings/reload.js';
import { messageOf } from '../util/errors.js';
import type { ReloadReport } from '../admin/protocol.js';
import { UNUSABLE } from './certificate-watch.js';

const REFUSED = {
  code: 'not-reloaded',
  text: 'the settings are invalid, and were not reloaded',
  cure: 'Fix the settings and reload, or else the next start may fail. "admin reload" lists the problems.',
  isError: true,
} as const;
const NEEDS_RESTART = {
  code: 'restart-needed',
  text: 'these changes need a restart',
  cure: 'Restart the daemon, or undo them.',
};

/** Runs a reload, and logs its outcome. */
export function reportReload({ log, problems }: Core, reload: () => Reloaded): ReloadReport {
  problems.clear(REFUSED);
  try {
    const { applied, needRestart, changes } = reload();
    log.info({ applied }, 'reloaded');
    problems.clear(NEEDS_RESTART);
    if (needRestart.length > 0)
      problems.raise({ ...NEEDS_RESTART, cause: needRestart.join(', ') }, { keys: needRestart });
    const tlsFault = problems.all().find(({ code }) => code === UNUSABLE.code)?.cause;
    return { changes, needRestart, problems: [], ...(tlsFault && { tlsFault }) };
  } catch (error) {
    const causes = error instanceof SettingsError ? error.problems : [messageOf(error)];
    problems.raise(REFUSED, { problems: causes });
    return { changes: [], needRestart: [], problems: causes };
  }
}
