/** What a worker holds of one attempt, whether it runs it or found it in the spool. */
import type { LogName } from '../../../protocols/files.ts'
import { LIMITS } from '../../../protocols/limits.ts'
import type { Outcome } from '../../../protocols/outcome.ts'
import { type Verdict, withLostLog } from '../verdict.ts'
import type { AttemptFolder } from './layout.ts'
import type { TaskLog } from './task-log.ts'

export type Logs = Record<LogName, TaskLog>

export interface Stop {
  withGrace?: boolean
  /** It will go on elsewhere, so its outputs are not collected. */
  isMove?: boolean
}

export interface Attempt {
  readonly folder: AttemptFolder
  readonly logs: Logs
  /** Resolves once no process of the task is left. Never rejects. */
  readonly outcome: Promise<Outcome>
  /** Ends the task with this verdict, unless it already has one. With `withGrace`, a task that counts on a warning gets it. */
  stop(verdict: Verdict, how?: Stop): void
}

/** Adds the finished logs. */
export async function withLogs(outcome: Outcome, logs: Logs, { isRunaway = false } = {}): Promise<Outcome> {
  const whole = { ...outcome }
  for (const name of ['stdout', 'stderr'] as const) {
    const log = logs[name]
    whole[name] = await log.finish({ isRunaway }).catch((error) => {
      log.failure ??= error
      return undefined
    })
    if (log.failure) Object.assign(whole, withLostLog(whole, name, log.failure))
  }
  return { ...whole, reason: whole.reason?.slice(0, LIMITS.reasonLength) }
}
