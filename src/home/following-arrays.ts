/**
 * An array that comes after others task by task, as with Slurm's aftercorr. A task gets its record as one that `awaits`.
 * Once the tasks with its index have ended, they are read from disk, and it is made ready or cancelled.
 * A task that has no such counterpart waits for the whole of the other job.
 */

import type { AwaitedJob } from '../../protocols/job-fields.ts'
import { type EndedTask, hasEnded, type TaskRecord } from '../model/records/home.ts'
import type { Home } from './state/home.ts'
import type { PlainJob } from './state/job.ts'
import { conclude, refresh } from './state/task-states.ts'
import { TASKS_PER_READ } from './workflow/ended-tasks.ts'

/** However far ahead the other jobs run, only so many tasks are kept ready. */
const MOST_READY = 2 * TASKS_PER_READ

interface Counterpart extends AwaitedJob {
  /** Absent if that job has no task with the index. */
  position: number | undefined
}

/** For when the job has changed, or one that it follows. It starts at most one read. */
export function readyFollowingTasks(home: Home, job: PlainJob): void {
  const { taskNeeds, progress } = job
  if (!taskNeeds || job.isReading || progress.cancelled || progress.awaiting) return
  const { unread } = taskNeeds
  const wanted = Math.min(TASKS_PER_READ, MOST_READY - job.waiting.size)
  while (unread.size < wanted && mayTouchNext(home, job)) refresh(home, job, taskNeeds.await(job.touchNext()))
  if (unread.size === 0) return

  const due: { task: TaskRecord; counterparts: Counterpart[] }[] = []
  let looked = 0
  for (const task of unread) {
    if (looked >= TASKS_PER_READ) break
    unread.delete(task)
    const counterparts = counterpartsOf(job, task.task)
    looked += Math.max(1, counterparts.length)
    if (task.awaits && !counterparts.some((other) => isUnfinished(home, other))) due.push({ task, counterparts })
  }
  if (due.length === 0 && unread.size === 0 && !mayTouchNext(home, job)) return

  // Even a read of nothing is answered in a later turn, which keeps this one short.
  const ranges = due.flatMap(({ counterparts }) =>
    counterparts.map(({ job, position }) => ({ job, from: position ?? 0, count: position === undefined ? 0 : 1 })),
  )
  const ticket = ++home.lastRead
  job.isReading = true
  home.context.effects.actions.push({ type: 'read', ticket, ranges })
  home.reads.set(ticket, (ended) => {
    job.isReading = false
    if (home.jobs.get(job.record.id) !== job) return
    let at = 0
    for (const { task, counterparts } of due) {
      const found = counterparts.map((other) => ({ ...other, ended: ended[at++]?.[0] }))
      // A retry of the other job may have overtaken the read.
      const isOutdated = unread.has(task) || counterparts.some((other) => isUnfinished(home, other))
      if (task.awaits && !isOutdated) settle(home, job, task, found)
    }
    home.changed.add(job)
  })
}

/** Records are made a little ahead, and beyond that only as the other jobs make theirs, so memory follows the work in flight. */
function mayTouchNext(home: Home, job: PlainJob): boolean {
  const { following, untouchedFrom } = job.progress
  if (!following || untouchedFrom === job.list.count) return false
  if (job.tasks.size - job.inFlight - job.waiting.size < TASKS_PER_READ) return true
  return counterpartsOf(job, untouchedFrom).every(({ job: id, position = Infinity }) => {
    const other = home.submitted(id)?.progress
    return !other || other.endedMs !== undefined || position < other.untouchedFrom
  })
}

function counterpartsOf(job: PlainJob, task: number): Counterpart[] {
  const index = job.list.indexOf(task)
  return (job.progress.following ?? []).map((awaited) => ({
    ...awaited,
    position: job.followed.get(awaited.job)?.positionOf(index),
  }))
}

function isUnfinished(home: Home, { job, position }: Counterpart): boolean {
  const other = home.jobs.get(job)
  if (!other || other.progress.endedMs !== undefined) return false
  if (position === undefined || position >= other.progress.untouchedFrom) return true
  const task = other.tasks.get(position)
  return task !== undefined && !hasEnded(task.state)
}

function settle(home: Home, job: PlainJob, task: TaskRecord, found: (Counterpart & { ended?: EndedTask })[]): void {
  const unmet = found.find(({ when, ended }) => when === 'succeeded' && ended?.state !== 'succeeded')
  if (unmet) {
    const index = job.list.indexOf(task.task)
    const what = unmet.position === undefined ? `job ${unmet.job}` : `task ${index} of job ${unmet.job}`
    task.reason = `it was to run once ${what} had succeeded, and that ${unmet.ended?.state === 'failed' ? 'failed' : 'did not'}`
    job.progress.firstFailure ??= `task ${index}: ${task.reason}`
    return conclude(home, job, task, 'cancelled', undefined)
  }
  task.awaits = undefined
  refresh(home, job, task)
  home.wake(job)
}
