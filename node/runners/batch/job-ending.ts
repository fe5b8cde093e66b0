/** Why a job ended, from its wrapper's marker files and what the batch system says. */
import { readdir, stat } from 'node:fs/promises'
import { join } from 'node:path'
import { formatDuration, formatSize } from '../../../protocols/units.ts'
import { errorCode } from '../../base/errors.ts'
import { signalName } from '../../execution/processes/process-table.ts'
import { CannotStartError, limitReached, sliceEnded, type Verdict } from '../../execution/verdict.ts'
import { type JobFolder, MARKER_FILES } from './job-folder.ts'
import type { Journal } from './preparation.ts'
import type { Ending } from './queue.ts'
import { readEnd } from './shared-files.ts'
import { BEGAN } from './wrapper.ts'

const QUOTED_LOG_BYTES = 500

export interface Markers {
  isClaimed: boolean
  terminated: boolean
  overtime: boolean
  overfull: boolean
  status?: number
}

/** Lists the folder, as that makes an NFS client drop what it has cached of it. */
export async function readMarkers({ shared }: JobFolder): Promise<Markers> {
  const names = await readdir(shared).catch((error): string[] => {
    if (errorCode(error) === 'ENOENT') return []
    throw error
  })
  const line = names.includes(MARKER_FILES.status) ? await readEnd(join(shared, MARKER_FILES.status), 8) : ''
  return {
    isClaimed: names.includes(MARKER_FILES.claim),
    terminated: names.includes(MARKER_FILES.terminated),
    overtime: names.includes(MARKER_FILES.overtime),
    overfull: names.includes(MARKER_FILES.overfull),
    status: /^\d+\n$/.test(line) ? Number(line) : undefined,
  }
}

/** From the claim's date to the status file's, which come from one clock. Without a status file, until now. */
export async function ranMs({ shared }: JobFolder): Promise<number> {
  const dateOf = async (mark: string): Promise<number> =>
    (await stat(join(shared, mark)).catch(() => undefined))?.mtimeMs ?? Date.now()
  const startedMs = await dateOf(MARKER_FILES.claim)
  return Math.max(0, Math.round((await dateOf(MARKER_FILES.status)) - startedMs))
}

/** For a job that the batch system ended. */
export function verdictOnEnding(ending: Exclude<Ending, { cause: 'exit' }>, journal: Journal, title: string): Verdict {
  const { job, checkpoint, timeSeconds = job.timeSeconds } = journal
  if (ending.cause === 'system') return { result: 'fault', reason: `${title} ${ending.detail}` }
  const asked =
    ending.cause === 'time'
      ? timeSeconds && formatDuration(timeSeconds)
      : job.memoryMiB && formatSize(job.memoryMiB * 2 ** 20)
  if (ending.cause === 'time' && checkpoint?.isSlice) return sliceEnded(asked || undefined)
  if (asked) return limitReached(ending.cause, asked)
  const fix = `which is ${title}'s default: ask for more with ${ending.cause === 'time' ? '--time' : '--mem'}`
  return { result: 'failed', reason: `${ending.cause} limit reached, ${fix}` }
}

export async function verdictOnStatus(
  status: number,
  { program, workdir }: Journal,
  folder: JobFolder,
): Promise<Verdict> {
  const cannotStart = (why: string): Verdict => {
    return { result: 'failed', reason: new CannotStartError(program, why).message, exitCode: status }
  }
  switch ((await readEnd(join(folder.shared, MARKER_FILES.began), 32)).trim()) {
    case BEGAN.yes:
      return status === 0 ? { result: 'succeeded', exitCode: 0 } : failure(status)
    case BEGAN.noFolder:
      if (!workdir) return { result: 'fault', reason: `the job cannot enter ${folder.work}` }
      return cannotStart(`the workdir ${workdir} is not a folder on the compute host: create it, or name another`)
    case BEGAN.noProgram:
      return cannotStart(
        'no such program on the compute host: bring it with --software or in the image, or add it to inputs and start its name with ./',
      )
    case BEGAN.noRunBit:
      return cannotStart('it has no run bit: chmod +x it, or put its interpreter first in the command')
  }
  const ofSandbox = await quoteEnd(folder.liveLogs.stderr)
  const what = ofSandbox ? "the task's sandbox" : "the runner's setup"
  return {
    result: 'fault',
    reason: `${what} ended with exit code ${status}${ofSandbox || (await quoteEnd(folder.wrapperLog))}`,
  }
}

/** The end of a log, as a suffix for a reason. */
export async function quoteEnd(log: string): Promise<string> {
  const text = (await readEnd(log, QUOTED_LOG_BYTES).catch(() => '')).trim().replace(/\s+/g, ' ')
  return text && `: ${text}`
}

/** A shell cannot tell a death by signal from an exit with that number plus 128. */
function failure(status: number): Verdict {
  const signal = signalName(status - 128)
  const hint = signal ? `, as after signal ${signal}` : ''
  return { result: 'failed', reason: `exit code ${status}${hint}`, exitCode: status }
}
