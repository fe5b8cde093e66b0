/** What a worker holds of one attempt, whether it runs it or found it in the spool. */
import type { LogName } from '../../../protocols/files.ts'
import { LIMITS } from '../../../protocols/limits.ts'
import type { Outcome } from '../../../protocols/outcome.ts'
import { errorMessage } from '../../base/errors.ts'
import type { AttemptFolder } from './layout.ts'
import type { TaskLog } from './task-log.ts'

export type Verdict = Pick<Outcome, 'result' | 'reason' | 'exitCode' | 'noRoom'>
export type Logs = Record<LogName, TaskLog>

export interface Attempt {
  readonly folder: AttemptFolder
  readonly logs: Logs
  /** Resolves once no process of the task is left. Never rejects. */
  readonly outcome: Promise<Outcome>
  /** Ends the task with this verdict, unless it already has one. */
  stop(verdict: Verdict): void
}

/** Adds the finished logs. What a task printed may be its result, so it has not succeeded if any of that was lost. */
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

export function withLostLog({ result, reason }: Verdict, name: LogName, error: unknown): Verdict {
  const loss = `${name} could not be kept whole: ${errorMessage(error)}`
  return { result: result === 'succeeded' ? 'fault' : result, reason: reason ? `${reason}; ${loss}` : loss }
}
