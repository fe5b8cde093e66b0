/** A task in the specification's three views. */
import type { TesView } from '../../../protocols/tes.ts'
import type { ShownTask, TaskLog } from '../../../protocols/tes-replies.ts'
import { hasEnded } from '../../../src/model/records/home.ts'
import type { Storage } from '../../site/storage.ts'
import type { TesRecord, TesSummary } from '../../store/tes-tasks.ts'
import { isoTime } from '../service/lookup.ts'
import { statusOf } from '../service/queries/job-status.ts'
import { executorLog, executorResults, type ResultComponents } from './executor-results.ts'
import { inputsWithContent } from './inline-content.ts'

export type ViewComponents = ResultComponents & { storage: Pick<Storage, 'tes'> }

export async function viewOf(site: ViewComponents, summary: TesSummary, view: TesView): Promise<ShownTask> {
  const { id, state, createdMs } = summary
  const record = view === 'MINIMAL' ? undefined : site.storage.tes.record(id)
  if (!record) return { id, state }
  const { task } = record
  return {
    id,
    state,
    ...task,
    ...(view === 'FULL' && { inputs: await inputsWithContent(site.storage.blobs, record) }),
    creation_time: isoTime(createdMs),
    logs: [await logOf(site, summary, record, view === 'FULL')],
  }
}

async function logOf(
  site: ViewComponents,
  { id, createdMs }: TesSummary,
  record: TesRecord,
  isFull: boolean,
): Promise<TaskLog> {
  const ending = site.storage.tes.ending(id)
  const results = executorResults(site, id, record.task.executors)
  const sites = new Set(results.flatMap((result) => result.record.site ?? []))
  const job = isFull && site.storage.jobs.userOf(id) ? statusOf(site, { jobId: id }) : undefined
  const remarks = [...record.remarks, ...(ending?.remarks ?? []), job?.reason, job?.warning]
  // An executor's log must have its exit code.
  const ended = results.filter((result) => hasEnded(result.record.state))
  return {
    start_time: isoTime(results[0]?.record.startedMs ?? createdMs),
    end_time: isoTime(ending?.atMs) ?? undefined,
    ...(sites.size > 0 && { metadata: { site: [...sites].join(',') } }),
    logs: await Promise.all(ended.map((result) => executorLog(site, result, isFull))),
    outputs: ending?.outputs ?? [],
    ...(isFull && { system_logs: remarks.flatMap((remark) => remark ?? []) }),
  }
}
