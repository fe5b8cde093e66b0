/** Jobs that come after other jobs. One whose turn can no longer come is cancelled, until its user retries it. */
import type { JobId } from '../../protocols/ids.ts'
import type { AwaitedJob } from '../../protocols/job-spec.ts'
import { Job } from './job.ts'
import { hasEnded, type JobProgress, jobState } from './records.ts'
import type { Home } from './state.ts'
import type { Workflow } from './workflow/workflow.ts'

type Waiter = Job | Workflow

/** The waiters whose turn will never come, each with the reason. */
export type Unmet = Map<Waiter, string>

function holds({ when }: AwaitedJob, progress: JobProgress): boolean {
  const state = jobState(progress)
  if (when === 'succeeded') return state === 'succeeded'
  if (when === 'failed') return hasEnded(state) && state !== 'succeeded'
  const { running, succeeded, failed } = progress.counts
  return hasEnded(state) || (when === 'started' && running + succeeded + failed > 0)
}

export function enlist(home: Home, waiter: Waiter): void {
  for (const { job } of waiter.progress.awaiting ?? []) {
    home.waiters.set(job, (home.waiters.get(job) ?? new Set()).add(waiter))
  }
}

/** `earlier` has the stored progress of the jobs that it names. One that is no longer there has been deleted. */
export function awaitJobs(home: Home, waiter: Waiter, earlier: JobProgress[]): Unmet {
  const { after = [] } = waiter.record.spec
  const unmet: Unmet = new Map()
  if (after.length === 0) return unmet
  waiter.progress.awaiting = after
  enlist(home, waiter)
  for (const id of new Set(after.map(({ job }) => job))) {
    const progress = home.submitted(id)?.progress ?? earlier.find((job) => job.id === id)
    judge(home, waiter, id, progress, unmet)
  }
  return unmet
}

/** For a job whose progress has changed. */
export function tellWaiters(home: Home, progress: JobProgress): Unmet {
  const { id } = progress
  const unmet: Unmet = new Map()
  for (const waiter of home.waiters.get(id) ?? []) judge(home, waiter, id, progress, unmet)
  return unmet
}

function judge(home: Home, waiter: Waiter, id: JobId, progress: JobProgress | undefined, unmet: Unmet): void {
  const { awaiting = [] } = waiter.progress
  const left = awaiting.filter((awaited) => awaited.job !== id || !progress || !holds(awaited, progress))
  const open = left.find(({ job }) => job === id)
  const state = progress && jobState(progress)
  const isOver = !state || hasEnded(state)
  if (!open || isOver) {
    home.waiters.get(id)?.delete(waiter)
    if (home.waiters.get(id)?.size === 0) home.waiters.delete(id)
  }
  if (waiter.progress.cancelled) return
  if (open && isOver) {
    const fate = state === undefined ? 'was deleted' : state === 'cancelled' ? 'was cancelled' : state
    unmet.set(waiter, `it was to run once job ${id} had ${open.when}, and that job ${fate}`)
  } else if (left.length < awaiting.length) {
    waiter.progress.awaiting = left.length > 0 ? left : undefined
    home.note(waiter, { type: 'awaited', job: id, left: left.length })
    if (left.length > 0 || !(waiter instanceof Job)) return
    waiter.progress.releasedMs = home.context.nowMs
    home.released.push(waiter)
    home.wake(waiter)
  }
}
