/** Ends a task whose job has ended: puts its outputs in place, and decides its state. */
import type { JobId } from '../../../protocols/ids.ts'
import type { TesState, TesTask } from '../../../protocols/tes.ts'
import { plainPath } from '../../../protocols/tes-paths.ts'
import type { OutputFileLog } from '../../../protocols/tes-replies.ts'
import { isFolder } from '../../../protocols/tree.ts'
import { type JobProgress, jobState } from '../../../src/model/records/home.ts'
import type { TesEnding } from '../../store/tes-tasks.ts'
import type { Call } from '../service/access.ts'
import { type ExecutorResult, executorResults, filesLeftBy, type ResultComponents } from './executor-results.ts'
import { inField, isRefusal } from './failures.ts'
import { logFilesOf } from './layout.ts'
import { type LocationComponents, Locations } from './locations.ts'
import { LeftFiles } from './output-selection.ts'
import { OutputWriter } from './output-writer.ts'

export type EndingComponents = ResultComponents & LocationComponents

/**
 * After an executor has failed only the logs are written, as a partial result would pass for a whole one.
 * It fills in the type of each of the task's outputs.
 */
export async function deliver(
  site: EndingComponents,
  { id, task, progress }: { id: JobId; task: TesTask; progress: JobProgress },
  { caller, signal }: Call,
): Promise<Pick<TesEnding, 'state' | 'outputs' | 'remarks'>> {
  if (progress.cancelled) return { state: 'CANCELED', outputs: [], remarks: [] }
  const results = executorResults(site, id, task.executors)
  const last = results.at(-1)
  const hasRunThrough = results.length === task.executors.length && hasExitedWell(last)
  const logFiles = results.flatMap(({ executor }) => Object.values(logFilesOf(executor)))
  const left = new LeftFiles(last ? filesLeftBy(last) : [])
  const writer = new OutputWriter(site.storage.blobs, new Locations(site, caller.user))

  const outputs: OutputFileLog[][] = []
  const remarks: string[] = []
  for (const [at, output] of (task.outputs ?? []).entries()) {
    if (!hasRunThrough && !logFiles.includes(plainPath(output.path))) continue
    try {
      await inField(`outputs[${at}]`, async () => {
        const entries = left.select(output)
        if (entries[0]?.inner === '') output.type = isFolder(entries[0]) ? 'DIRECTORY' : 'FILE'
        outputs.push(await writer.write(output.url, entries, signal))
      })
    } catch (error) {
      if (!isRefusal(error) || signal.aborted) throw error
      remarks.push(error.message)
    }
  }
  const isComplete = jobState(progress) === 'succeeded' && remarks.length === 0
  return { state: isComplete ? 'COMPLETE' : failureOf(last), outputs: outputs.flat(), remarks }
}

/** Its step may still have failed, for want of an output. */
function hasExitedWell(result: ExecutorResult | undefined): boolean {
  return result?.record.state === 'succeeded' || result?.outcome?.reason?.startsWith('outputs') === true
}

/** The specification counts a full disk among the system's errors. */
function failureOf(last: ExecutorResult | undefined): TesState {
  const isOwnDoing = /^(exit code|signal|cannot start|(time|memory|process) limit)/.test(last?.record.reason ?? '')
  return isOwnDoing ? 'EXECUTOR_ERROR' : 'SYSTEM_ERROR'
}
