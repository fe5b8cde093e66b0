/** job.tasks, job.outputs and job.markFetched. A cursor is a task's position among all of its job's. */
import type { CheckedParams, Result, State, TaskStatus } from '../../../../protocols/rpc.ts'
import { nameOf } from '../../../../src/model/jobs/stages.ts'
import { hasEnded, type TaskRecord } from '../../../../src/model/records/home.ts'
import type { Site } from '../../../site/site.ts'
import { doubtsOfTask } from './doubts.ts'
import { isoTime, positionAt, summaryOf } from './lookup.ts'
import { type Part, partsOf } from './parts.ts'

/** A page of outputs ends early once it lists this many files. */
const FILES_PER_PAGE = 20_000

type Listed = Pick<TaskRecord, 'task' | 'state' | 'started'> & Partial<TaskRecord>

export function tasks(site: Site, query: CheckedParams<'job.tasks'>): Result<'job.tasks'> {
  const { state, limit } = query
  const found: { part: Part; task: Listed }[] = []
  for (const { part, from } of partsFrom(site, query)) {
    const { id, progress, list } = part
    if (found.length > limit) break
    if (state && progress.counts[state] === 0) continue
    for (const task of site.storage.jobs.tasksFrom(id, from, state, limit + 1 - found.length))
      found.push({ part, task })
    const untouched: State = progress.cancelled ? 'cancelled' : 'pending'
    if (state !== undefined && state !== untouched) continue
    for (let task = Math.max(from, progress.untouchedFrom); task < list.count && found.length <= limit; task++) {
      found.push({ part, task: { task, state: untouched, started: 0 } })
    }
  }
  const next = found[limit]
  return {
    tasks: found.slice(0, limit).map(({ part, task }) => present(task, part)),
    nextCursor: next ? String(next.part.offset + next.task.task) : null,
  }
}

function partsFrom(site: Site, { jobId, step, cursor }: CheckedParams<'job.outputs'>): { part: Part; from: number }[] {
  const position = positionAt(cursor) ?? 0
  return partsOf(site, jobId, step)
    .filter(({ offset, list }) => offset + list.count > position)
    .map((part) => ({ part, from: Math.max(0, position - part.offset) }))
}

export function nameIn({ stage, list }: Part, task: number): Pick<TaskStatus, 'step' | 'round' | 'index'> {
  return { step: stage?.step ?? null, round: stage?.round ?? null, index: list.indexOf(task) }
}

/** A task that has never been placed has no record. */
export function statusAt(part: Part, position: number, record?: TaskRecord): TaskStatus {
  return present(
    record ?? { task: position, state: part.progress.cancelled ? 'cancelled' : 'pending', started: 0 },
    part,
  )
}

function present(task: Listed, part: Part): TaskStatus {
  const { remark, ...doubts } = doubtsOfTask(task, part.doubts)
  return {
    ...nameIn(part, task.task),
    parameters: part.list.parametersOf(task.task) ?? {},
    state: task.state,
    site: task.site ?? null,
    attempts: task.started,
    exitCode: hasEnded(task.state) ? (task.exitCode ?? null) : null,
    reason: remark ?? reasonOf(task, part) ?? null,
    ...doubts,
    startedAt: isoTime(task.startedMs),
    endedAt: isoTime(task.endedMs),
  }
}

function reasonOf(
  { state, reason, awaits, job }: Listed,
  { stage, obstacle, progress, hasOpened }: Part,
): string | undefined {
  if (state !== 'pending') return progress.unmet ? obstacle : hasOpened ? reason : obstacle
  const followed = stage?.needs.filter((need) => need.taskByTask).map((need) => nameOf(need.stage)) ?? []
  const isFollowing = hasOpened && followed.length > 0 && (awaits || !job)
  return obstacle ?? reason ?? (isFollowing ? `waiting for its task in ${followed.join(' and ')}` : undefined)
}

export function outputs(site: Site, query: CheckedParams<'job.outputs'>): Result<'job.outputs'> {
  const { jobs } = site.storage
  const { attempt } = query
  const page: Result<'job.outputs'>['tasks'] = []
  let left = query.limit
  let fileCount = 0
  for (const { part, from } of partsFrom(site, query)) {
    for (const task of part.hasOpened ? jobs.tasksFrom(part.id, from, undefined, left + 1) : []) {
      if (left-- === 0 || fileCount >= FILES_PER_PAGE)
        return { tasks: page, nextCursor: String(part.offset + task.task) }
      if (attempt === undefined && !hasEnded(task.state)) continue
      const results = jobs.results(part.id, task.task)
      const result = attempt ? results.findLast((one) => one.attempt === attempt) : results.at(task.decidedBy ?? -1)
      if (attempt && !result) continue
      const { outputs: files = [], foldersAndLinks } = result?.outcome ?? {}
      fileCount += files.length + (foldersAndLinks?.length ?? 0)
      const folder = folderOf(part, task.task)
      page.push({ ...nameIn(part, task.task), state: task.state, folder, files, foldersAndLinks })
    }
  }
  return { tasks: page, nextCursor: null }
}

/** After a retry the job has other results than the caller listed, and they are not marked. */
export function markFetched(
  site: Site,
  { jobId, endedAt }: CheckedParams<'job.markFetched'>,
): Result<'job.markFetched'> {
  if (isoTime(summaryOf(site, jobId).progress.endedMs) === endedAt) site.storage.fetched.markOutputs(jobId)
  return {}
}

/** The last round's files lie where those of any other step do, and where a later step finds them. */
function folderOf({ stage, list }: Part, task: number): string {
  if (!stage) return list.count > 1 ? String(list.indexOf(task)) : ''
  return `${stage.step}${stage.round === stage.rounds ? '' : `.${stage.round}`}/${list.indexOf(task)}`
}
