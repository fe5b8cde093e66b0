/** job.tasks and job.outputs. */
import type { CheckedParams, Result, State, TaskStatus } from '../../../protocols/rpc.ts'
import { hasEnded, type JobProgress, type TaskRecord } from '../../../src/home/records.ts'
import { TaskList } from '../../../src/jobs/parameters.ts'
import type { Site } from '../../site/site.ts'
import { obstacleOf } from './job-status.ts'
import { isoTime, positionAt, recordOf, summaryOf } from './lookup.ts'

/** A page of outputs ends early once it lists this many files. */
const FILES_PER_PAGE = 20_000

type Listed = Pick<TaskRecord, 'task' | 'state' | 'started'> & Partial<TaskRecord>

export function tasks(site: Site, { jobId, state, limit, cursor }: CheckedParams<'job.tasks'>): Result<'job.tasks'> {
  const { progress } = summaryOf(site, jobId)
  const list = new TaskList(recordOf(site, jobId).spec)
  const from = positionAt(cursor) ?? 0
  const found: Listed[] = site.storage.jobs.tasksFrom(jobId, from, state, limit + 1)

  const untouched: State = progress.cancelled ? 'cancelled' : 'pending'
  if (state === undefined || state === untouched) {
    for (let task = Math.max(from, progress.untouchedFrom); task < list.count && found.length <= limit; task++) {
      found.push({ task, state: untouched, started: 0 })
    }
  }
  return {
    tasks: found.slice(0, limit).map((task) => present(task, list, progress)),
    nextCursor: found[limit]?.task.toString() ?? null,
  }
}

function present(task: Listed, list: TaskList, progress: JobProgress): TaskStatus {
  return {
    step: null,
    index: list.indexOf(task.task),
    parameters: list.parametersOf(task.task) ?? {},
    state: task.state,
    site: task.site ?? null,
    attempts: task.started,
    exitCode: hasEnded(task.state) ? (task.exitCode ?? null) : null,
    reason: (task.state === 'pending' ? obstacleOf(progress) : undefined) ?? task.reason ?? null,
    startedAt: isoTime(task.startedMs),
    endedAt: isoTime(task.endedMs),
  }
}

export function outputs(site: Site, { jobId, limit, cursor }: CheckedParams<'job.outputs'>): Result<'job.outputs'> {
  const { jobs } = site.storage
  const list = new TaskList(recordOf(site, jobId).spec)
  const page: Result<'job.outputs'>['tasks'] = []
  let fileCount = 0
  for (const [at, task] of jobs.tasksFrom(jobId, positionAt(cursor) ?? 0, undefined, limit + 1).entries()) {
    if (at === limit || fileCount >= FILES_PER_PAGE) return { tasks: page, nextCursor: String(task.task) }
    if (!hasEnded(task.state)) continue
    const files = jobs.results(jobId, task.task).at(task.decidedBy ?? -1)?.outcome.outputs ?? []
    fileCount += files.length
    page.push({ step: null, index: list.indexOf(task.task), state: task.state, files })
  }
  return { tasks: page, nextCursor: null }
}
