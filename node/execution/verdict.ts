/** How a task ended, and whether the task or the site is to blame. */
import type { LogName } from '../../protocols/files.ts'
import type { Outcome } from '../../protocols/outcome.ts'
import { errorMessage, isDiskFull } from '../base/errors.ts'

const NOT_RUNNABLE = 126

export type Verdict = Pick<Outcome, 'result' | 'reason' | 'exitCode' | 'noRoom' | 'stopped'>

/** The task's own mistake, with the exit code that a shell would give. */
export class CannotStartError extends Error {
  override name = 'CannotStartError'
  readonly exitCode: number

  constructor(program: string, why: string, exitCode: number = NOT_RUNNABLE) {
    super(`cannot start ${program.slice(0, 200)}: ${why}`)
    this.exitCode = exitCode
  }
}

export function limitReached(kind: 'time' | 'memory' | 'process' | 'disk', limit: string | number): Verdict {
  return { result: 'failed', reason: `${kind} limit of ${limit} reached` }
}

/** Any error but a CannotStartError is the site's fault. */
export function verdictOnError(error: unknown): Verdict {
  if (error instanceof CannotStartError) return { result: 'failed', reason: error.message, exitCode: error.exitCode }
  const noRoom = isDiskFull(error) || (error instanceof Error && isDiskFull(error.cause))
  return { result: 'fault', reason: errorMessage(error), ...(noRoom && { noRoom }) }
}

/** What a task printed may be its result, so it has not succeeded if any of that was lost. */
export function withLostLog({ result, reason }: Verdict, name: LogName, error: unknown): Verdict {
  const loss = `${name} could not be kept whole: ${errorMessage(error)}`
  return { result: result === 'succeeded' ? 'fault' : result, reason: reason ? `${reason}; ${loss}` : loss }
}

/** For a checkpointing task that has reached a time limit which is not its own. */
export function sliceEnded(limit: string | undefined): Verdict {
  return { result: 'fault', stopped: 'slice', reason: `its slice ${limit ? `of ${limit} ` : ''}was over` }
}
