/** What came of a task's executors, as its job's records tell. */
import type { TreeEntry } from '../../../protocols/files.ts'
import type { JobId } from '../../../protocols/ids.ts'
import { type Outcome, treeOf } from '../../../protocols/outcome.ts'
import type { TesExecutor } from '../../../protocols/tes.ts'
import type { ExecutorLog } from '../../../protocols/tes-replies.ts'
import { hasEnded, type TaskRecord } from '../../../src/model/records/home.ts'
import { logBytes, readStoredLog } from '../../files/stored-log.ts'
import type { Storage } from '../../site/storage.ts'
import { isoTime, type QueryComponents } from '../service/lookup.ts'
import { groupsOf } from '../service/queries/task-groups.ts'
import { logFilesOf } from './layout.ts'
import { EXIT_CODE_FILE, filesFolder } from './task-job.ts'

/** Of each of an executor's logs, the FULL view has this much of the end. */
const TAIL_BYTES = 64 * 1024
/** For an executor that was stopped, and so returned nothing. */
const NO_EXIT_CODE = -1

export type ResultComponents = QueryComponents & { storage: Pick<Storage, 'blobs'> }

export interface ExecutorResult {
  position: number
  executor: TesExecutor
  record: TaskRecord
  /** Undefined until an attempt has ended it. */
  outcome: Outcome | undefined
}

/** Of the executors that have had their turn, or are having it. */
export function executorResults(site: ResultComponents, id: JobId, executors: TesExecutor[]): ExecutorResult[] {
  const { jobs } = site.storage
  if (jobs.userOf(id) === undefined) return []
  return groupsOf(site, id).flatMap((group, position) => {
    const record = jobs.task(group.id, 0)
    if (!record || (record.state === 'cancelled' && record.started === 0)) return []
    const outcome = hasEnded(record.state) ? jobs.results(group.id, 0).at(record.decidedBy ?? -1)?.outcome : undefined
    return { position, executor: executors[position] as TesExecutor, record, outcome }
  })
}

/** What an executor left, by its paths in the container. */
export function filesLeftBy({ position, outcome = { result: 'failed' } }: ExecutorResult): TreeEntry[] {
  const folder = filesFolder(position)
  const inside = treeOf(outcome).filter(({ path }) => path.startsWith(`${folder}/`))
  return inside.map((entry) => ({ ...entry, path: entry.path.slice(folder.length) }))
}

export async function executorLog(
  site: ResultComponents,
  result: ExecutorResult,
  isFull: boolean,
): Promise<ExecutorLog> {
  const { record, outcome } = result
  const recorded = outcome?.outputs?.find(({ path }) => path === EXIT_CODE_FILE)
  const ignored = recorded && /^\d{1,3}$/m.exec(String(await site.storage.blobs.readPart(recorded.sha256, 0, 4)))
  return {
    start_time: isoTime(record.startedMs) ?? undefined,
    end_time: isoTime(record.endedMs) ?? undefined,
    ...(isFull && { stdout: await tailOf(site, result, 'stdout'), stderr: await tailOf(site, result, 'stderr') }),
    exit_code: ignored ? Number(ignored[0]) : (record.exitCode ?? (record.state === 'succeeded' ? 0 : NO_EXIT_CODE)),
  }
}

async function tailOf(
  { storage }: ResultComponents,
  result: ExecutorResult,
  name: 'stdout' | 'stderr',
): Promise<string> {
  const path = logFilesOf(result.executor)[name]
  const file = path && filesLeftBy(result).find((entry) => entry.path === path && entry.sizeBytes > 0)
  const log = file ? { content: file } : result.outcome?.[name]
  const { base64 } = await readStoredLog(storage.blobs, log, Math.max(0, logBytes(log) - TAIL_BYTES))
  return Buffer.from(base64, 'base64').toString()
}
