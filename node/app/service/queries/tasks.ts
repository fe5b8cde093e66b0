/** A job's tasks and their outputs, in pages. A cursor is a task's position among all of its job's, in the order asked for. */

import type { CheckedParams, Result, TaskStatus } from '../../../../protocols/rpc.ts'
import { isFile } from '../../../../protocols/tree.ts'
import { nameOf } from '../../../../src/model/jobs/stages.ts'
import type { HistoryRecord } from '../../../../src/model/records/history.ts'
import {
  hasEnded,
  type ResultRecord,
  type StoredCheckpoint,
  type TaskRecord,
} from '../../../../src/model/records/home.ts'
import { logBytes } from '../../../files/stored-log.ts'
import type { Storage } from '../../../site/storage.ts'
import type { Call } from '../access.ts'
import { isoTime, positionAt, type QueryComponents, summaryOf } from '../lookup.ts'
import { checkpointStatus } from './checkpoints.ts'
import { presentEvent } from './job-status.ts'
import { findTask, groupsOf, nameIn, type TaskGroup } from './task-groups.ts'
import { firstInOrder } from './task-order.ts'
import { doubtsOfTask } from './unconfirmed.ts'

/** A page of outputs ends early once it lists this many files. */
const FILES_PER_PAGE = 20_000

type Listed = Pick<TaskRecord, 'task' | 'state' | 'started'> & Partial<TaskRecord>

export async function tasks(
  site: QueryComponents,
  query: CheckedParams<'job.tasks'>,
  { signal }: Call,
): Promise<Result<'job.tasks'>> {
  const { jobId, step, state, sort, limit, cursor } = query
  if (!sort) return tasksByPosition(site, query)
  const skipped = positionAt(cursor) ?? 0
  const end = skipped + limit
  const ranked = await firstInOrder(site, groupsOf(site, jobId, step), { sort, state, count: end + 1 }, signal)
  return {
    tasks: ranked
      .slice(skipped, end)
      .map(({ group, task }) => present(site.storage.jobs.task(group.id, task) ?? unplaced(group, task), group)),
    nextCursor: ranked.length > end ? String(end) : null,
  }
}

function tasksByPosition(site: QueryComponents, query: CheckedParams<'job.tasks'>): Result<'job.tasks'> {
  const { state, limit } = query
  const found: { group: TaskGroup; task: Listed }[] = []
  for (const { group, from } of groupsFrom(site, query)) {
    const { id, progress, list } = group
    if (found.length > limit) break
    if (state && progress.counts[state] === 0) continue
    for (const task of site.storage.jobs.tasksFrom(id, from, state, limit + 1 - found.length))
      found.push({ group, task })
    if (state !== undefined && state !== unplaced(group, from).state) continue
    for (let task = Math.max(from, progress.untouchedFrom); task < list.count && found.length <= limit; task++) {
      found.push({ group, task: unplaced(group, task) })
    }
  }
  const next = found[limit]
  return {
    tasks: found.slice(0, limit).map(({ group, task }) => present(task, group)),
    nextCursor: next ? String(next.group.offset + next.task.task) : null,
  }
}

function groupsFrom(
  site: QueryComponents,
  { jobId, step, cursor }: CheckedParams<'job.outputs'>,
): { group: TaskGroup; from: number }[] {
  const position = positionAt(cursor) ?? 0
  return groupsOf(site, jobId, step)
    .filter(({ offset, list }) => offset + list.count > position)
    .map((group) => ({ group, from: Math.max(0, position - group.offset) }))
}

/** A task that has never been placed has no record. */
function unplaced({ progress }: TaskGroup, task: number): Listed {
  return { task, state: progress.cancelled ? 'cancelled' : 'pending', started: 0 }
}

function present(task: Listed, group: TaskGroup): TaskStatus {
  const { remark, ...doubts } = doubtsOfTask(task, group.doubts)
  return {
    ...nameIn(group, task.task),
    parameters: group.list.parametersOf(task.task) ?? {},
    state: task.state,
    site: task.site ?? null,
    attempts: task.started,
    exitCode: hasEnded(task.state) ? (task.exitCode ?? null) : null,
    reason: remark ?? reasonOf(task, group) ?? null,
    ...doubts,
    startedAt: isoTime(task.startedMs),
    endedAt: isoTime(task.endedMs),
    runSeconds: task.ranMs === undefined ? null : task.ranMs / 1000,
    cpuSeconds: task.usage?.cpuSeconds ?? null,
    peakMemoryMiB: task.usage?.peakMemoryMiB ?? null,
    folder: folderOf(group, task.task),
    reusedFrom: task.reusedFrom ?? null,
  }
}

function reasonOf(
  { state, reason, awaits, job }: Listed,
  { stage, obstacle, progress, hasOpened }: TaskGroup,
): string | undefined {
  if (state !== 'pending') return progress.unmet ? obstacle : hasOpened ? reason : obstacle
  const followed =
    stage?.needs.filter((need) => need.taskByTask).map((need) => nameOf(need.stage)) ??
    progress.following?.map((awaited) => `job ${awaited.job}`) ??
    []
  const isFollowing = hasOpened && followed.length > 0 && (awaits || !job)
  return obstacle ?? reason ?? (isFollowing ? `waiting for its task in ${followed.join(' and ')}` : undefined)
}

export function outputs(site: QueryComponents, query: CheckedParams<'job.outputs'>): Result<'job.outputs'> {
  const { jobs } = site.storage
  const { attempt } = query
  const page: Result<'job.outputs'>['tasks'] = []
  let left = query.limit
  let fileCount = 0
  for (const { group, from } of groupsFrom(site, query)) {
    for (const task of group.hasOpened ? jobs.tasksFrom(group.id, from, undefined, left + 1) : []) {
      if (left-- === 0 || fileCount >= FILES_PER_PAGE)
        return { tasks: page, nextCursor: String(group.offset + task.task) }
      if (query.checkpoint) {
        if (task.checkpoint) page.push(presentCheckpoint(group, task, task.checkpoint))
        fileCount += task.checkpoint?.tree.length ?? 0
        continue
      }
      if (attempt === undefined && !hasEnded(task.state)) continue
      const results = jobs.results(group.id, task.task)
      const result = attempt ? results.findLast((one) => one.attempt === attempt) : results.at(task.decidedBy ?? -1)
      if (attempt && !result) continue
      const { outputs: files = [], foldersAndLinks } = result?.outcome ?? {}
      fileCount += files.length + (foldersAndLinks?.length ?? 0)
      const folder = folderOf(group, task.task)
      page.push({ ...nameIn(group, task.task), state: task.state, folder, files, foldersAndLinks })
    }
  }
  return { tasks: page, nextCursor: null }
}

function presentCheckpoint(
  group: TaskGroup,
  { task, state }: TaskRecord,
  { tree, atMs }: StoredCheckpoint,
): Result<'job.outputs'>['tasks'][number] {
  const [files, foldersAndLinks] = [tree.filter(isFile), tree.filter((entry) => !isFile(entry))]
  return {
    ...nameIn(group, task),
    state,
    folder: folderOf(group, task),
    files,
    foldersAndLinks,
    savedAt: isoTime(atMs),
  }
}

/** After a retry the job has other results than the caller listed, and they are not marked. */
export function markFetched(
  site: QueryComponents & { storage: Pick<Storage, 'fetched'> },
  { jobId, endedAt }: CheckedParams<'job.markFetched'>,
): Result<'job.markFetched'> {
  if (isoTime(summaryOf(site, jobId).progress.endedMs) === endedAt) site.storage.fetched.markOutputs(jobId)
  return {}
}

/** The last round's files lie where those of any other step do, and where a later step finds them. */
function folderOf({ stage, list }: TaskGroup, task: number): string {
  if (!stage) return list.count > 1 ? String(list.indexOf(task)) : ''
  return `${stage.step}${stage.round === stage.rounds ? '' : `.${stage.round}`}/${list.indexOf(task)}`
}

type Explanation = Result<'task.explain'>

/** One task's status, with its attempts and the events of its job that concern it. */
export function explainTask(site: QueryComponents, query: CheckedParams<'task.explain'>): Explanation {
  const { jobs } = site.storage
  const { group, position } = findTask(site, query)
  const record = jobs.task(group.id, position)
  const task = present(record ?? unplaced(group, position), group)
  const concernsIt = ({ stage, happening }: HistoryRecord): boolean =>
    stage === (group.stage && nameOf(group.stage)) &&
    ('index' in happening ? happening.index === task.index : group.list.count === 1)
  const waiting = record?.open.find(({ standing, phase }) => standing === 'current' && phase !== 'running')
  return {
    task,
    results: jobs.results(group.id, position).map(presentResult),
    checkpoint: checkpointStatus(record?.checkpoint),
    moves: record?.moves ?? 0,
    expectedStartAt: isoTime(waiting?.expectedStartMs && Math.max(waiting.expectedStartMs, site.clock.nowMs())),
    events: jobs.history(query.jobId).filter(concernsIt).map(presentEvent),
  }
}

function presentResult({ attempt, site, startedMs, outcome }: ResultRecord): Explanation['results'][number] {
  return {
    attempt,
    site,
    result: outcome.result,
    reason: outcome.reason ?? null,
    startedAt: isoTime(startedMs),
    ranSeconds: outcome.ranMs === undefined ? null : outcome.ranMs / 1000,
    stopped: outcome.stopped ?? null,
    logBytes: { stdout: logBytes(outcome.stdout), stderr: logBytes(outcome.stderr) },
  }
}
