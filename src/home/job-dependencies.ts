/** Jobs that come after other jobs. One whose turn can no longer come is cancelled, until its user retries it. */

import type { JobId } from '../../protocols/ids.ts'
import type { AwaitedJob } from '../../protocols/job-fields.ts'
import { addTo } from '../model/collections/multimap.ts'
import { hasEnded, hasRun, type JobProgress, jobState } from '../model/records/home.ts'
import type { Home } from './state/home.ts'
import type { Submitted } from './state/job.ts'

/** The waiters whose turn will never come, each with the reason. */
export type Unmet = Map<Submitted, string>

/** A job that never ran has ended, but it has not failed. */
function holds({ when }: AwaitedJob, progress: JobProgress): boolean {
  const state = jobState(progress)
  switch (when) {
    case 'succeeded':
      return state === 'succeeded'
    case 'failed':
      return state === 'failed' || (state === 'cancelled' && hasRun(progress))
    case 'ended':
      return hasEnded(state)
    case 'started':
      // As in Slurm, a user who cancels a job lets those go that await its start.
      return hasRun(progress) || (hasEnded(state) && !progress.unmet)
  }
}

function fateOf(progress: JobProgress | undefined): string {
  if (!progress) return 'was deleted'
  if (!progress.cancelled) return jobState(progress)
  return hasRun(progress) ? 'was cancelled' : 'was cancelled and never ran'
}

export function registerWaiter(home: Home, waiter: Submitted): void {
  for (const { job, when } of waiter.progress.awaiting ?? []) {
    addTo(when === 'started' ? home.awaitingStart : home.awaitingEnd, job, waiter)
  }
}

/** `earlier` has the stored progress of the jobs that it names. One that is no longer there has been deleted. */
export function awaitJobs(home: Home, waiter: Submitted, earlier: JobProgress[]): Unmet {
  const { after = [] } = waiter.record.spec
  const unmet: Unmet = new Map()
  if (after.length === 0) return unmet
  waiter.progress.awaiting = after
  for (const id of new Set(after.map(({ job }) => job))) {
    const progress = home.submitted(id)?.progress ?? earlier.find((job) => job.id === id)
    checkCondition(home, waiter, id, progress, unmet)
  }
  if (unmet.size === 0) registerWaiter(home, waiter)
  return unmet
}

/** For a job whose progress has changed. Those that await it are looked at once, when it has come far enough. */
export function tellWaiters(home: Home, progress: JobProgress): Unmet {
  const { id } = progress
  const unmet: Unmet = new Map()
  const tell = (waiters: Map<JobId, Set<Submitted>>): void => {
    for (const waiter of waiters.get(id) ?? []) checkCondition(home, waiter, id, progress, unmet)
    waiters.delete(id)
  }
  const isOver = hasEnded(jobState(progress))
  if (isOver || hasRun(progress)) tell(home.awaitingStart)
  if (isOver) tell(home.awaitingEnd)
  return unmet
}

function checkCondition(
  home: Home,
  waiter: Submitted,
  id: JobId,
  progress: JobProgress | undefined,
  unmet: Unmet,
): void {
  if (waiter.progress.cancelled) return
  const { awaiting = [] } = waiter.progress
  const left = awaiting.filter((awaited) => awaited.job !== id || !progress || !holds(awaited, progress))
  const open = left.find(({ job }) => job === id)
  const state = progress && jobState(progress)
  if (open && (!state || hasEnded(state))) {
    unmet.set(waiter, `it was to run once job ${id} had ${open.when}, and that job ${fateOf(progress)}`)
  } else if (left.length < awaiting.length) {
    waiter.progress.awaiting = left.length > 0 ? left : undefined
    home.note(waiter, { type: 'awaited', job: id, left: left.length })
    if (left.length > 0 || waiter.kind === 'workflow') return
    waiter.progress.releasedMs = home.context.nowMs
    home.released.push(waiter)
    home.wake(waiter)
  }
}
