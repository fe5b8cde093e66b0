/** What a worker holds of one attempt, whether it runs it or found it in the spool. */
import type { LogName } from '../../protocols/files.ts'
import { LIMITS } from '../../protocols/limits.ts'
import type { Outcome } from '../../protocols/outcome.ts'
import { errorCode, errorMessage } from '../errors.ts'
import type { BoundedLog } from './bounded-log.ts'
import type { AttemptFolder } from './layout.ts'

export type Verdict = Pick<Outcome, 'result' | 'reason' | 'exitCode'>
export type Logs = Record<LogName, BoundedLog>

export interface Attempt {
  readonly folder: AttemptFolder
  readonly logs: Logs
  /** Resolves once no process of the task is left. Never rejects. */
  readonly outcome: Promise<Outcome>
  /** Ends the task with this verdict, unless it already has one. */
  stop(verdict: Verdict): void
}

export function isDiskFull(error: unknown): boolean {
  return errorCode(error) === 'ENOSPC' || errorCode(error) === 'EDQUOT'
}

/** Adds the finished logs. Trouble with a log is told, but does not undo the task's work. */
export function withLogs(outcome: Outcome, logs: Logs): Outcome {
  const whole = { ...outcome }
  for (const name of ['stdout', 'stderr'] as const) {
    let failure = logs[name].failure
    try {
      whole[name] = logs[name].finish()
    } catch (error) {
      failure ??= error
    }
    if (failure) {
      const note = `${name} could not be kept whole: ${errorMessage(failure)}`
      whole.reason = whole.reason ? `${whole.reason}; ${note}` : note
    }
  }
  return { ...whole, reason: whole.reason?.slice(0, LIMITS.reasonLength) }
}
