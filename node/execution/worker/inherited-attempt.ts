/** An attempt that a worker of an earlier version is still running. That worker ends it, and journals the outcome. */
import { setTimeout as delay } from 'node:timers/promises'
import type { Outcome } from '../../../protocols/outcome.ts'
import { errorMessage } from '../../base/errors.ts'
import { isAlive, type ProcessIdentity } from '../processes/process-table.ts'
import { TaskProcesses } from '../processes/task-processes.ts'
import type { Verdict } from '../verdict.ts'
import type { Attempt } from './attempt.ts'
import { readJournal } from './journal.ts'
import type { AttemptFolder } from './layout.ts'
import { recoverAttempt, reopenLogs } from './recovered-attempt.ts'

const POLL_MS = 250

export function inheritAttempt(folder: AttemptFolder, workers: ProcessIdentity[]): Attempt {
  let verdict: Verdict | undefined

  async function follow(): Promise<Outcome> {
    while (workers.some(isAlive)) {
      const { mark, uid, cgroup, leader, outcome } = readJournal(folder) ?? {}
      if (outcome) break
      if (verdict && mark !== undefined) await TaskProcesses.orphaned({ mark, uid, cgroup }, leader).end()
      await delay(POLL_MS)
    }
    const outcome = await recoverAttempt(folder, readJournal(folder) ?? {}).outcome
    return verdict ? { ...outcome, reason: undefined, exitCode: undefined, ...verdict } : outcome
  }

  return {
    folder,
    get logs() {
      return reopenLogs(folder)
    },
    outcome: follow().catch((error) => ({ result: 'fault', reason: errorMessage(error) })),
    stop(given) {
      verdict ??= given
    },
  }
}
