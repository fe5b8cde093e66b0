/** Jobs that come after other jobs. One whose turn can no longer come is cancelled, until its user retries it. */

import type { JobId } from '../../protocols/ids.ts'
import type { AwaitedJob } from '../../protocols/job-fields.ts'
import { addTo } from '../model/collections/multimap.ts'
import { indexesOf } from '../model/jobs/parameters.ts'
import { type EarlierJob, hasEnded, hasRun, type JobProgress, type JobRecord, jobState } from '../model/records/home.ts'
import type { Home } from './state/home.ts'
import type { PlainJob, Submitted } from './state/job.ts'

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
  if (waiter.kind !== 'plain' || waiter.progress.endedMs !== undefined) return
  for (const { job } of waiter.progress.following ?? []) addTo(home.followers, job, waiter)
}

/** Only an array can follow another task by task. Any other job waits for the whole, or is waited for whole. */
export function noteFollowed(record: JobRecord, earlier: EarlierJob[]): void {
  const followed = earlier.flatMap(({ id, indexes }): [JobId, string][] =>
    indexes && record.spec.after?.some((awaited) => awaited.job === id && isByTask(awaited)) ? [[id, indexes]] : [],
  )
  if (followed.length > 0 && indexesOf(record.spec)) record.followed = followed
}

function isByTask({ taskByTask, when }: AwaitedJob): boolean {
  return taskByTask === true && (when === 'succeeded' || when === 'ended')
}

export function stopFollowing(home: Home, follower: PlainJob, ids: Iterable<JobId> = follower.followed.keys()): void {
  for (const id of ids) {
    const followers = home.followers.get(id)
    followers?.delete(follower)
    if (followers?.size === 0) home.followers.delete(id)
  }
}

/** For a job that starts to follow others, or is retried: they may have ended while it was not told. */
export function followAgain(home: Home, follower: PlainJob, earlier: JobProgress[]): void {
  for (const { job: id } of follower.progress.following ?? []) {
    addTo(home.followers, id, follower)
    const progress = home.submitted(id)?.progress ?? earlier.find((job) => job.id === id)
    if (progress?.endedMs !== undefined) onFollowedEnded(home, follower, progress)
  }
}

/** A condition that the whole job meets is met for every task, even after that job has been deleted. */
function onFollowedEnded(home: Home, follower: PlainJob, progress: JobProgress): void {
  const { following = [] } = follower.progress
  const left = following.filter((awaited) => awaited.job !== progress.id || !holds(awaited, progress))
  for (const task of follower.tasks.values()) follower.taskNeeds?.recheck(task)
  if (left.length === following.length) return
  follower.progress.following = left.length > 0 ? left : undefined
  if (!left.some(({ job }) => job === progress.id)) stopFollowing(home, follower, [progress.id])
  home.note(follower, {
    type: 'awaited',
    job: progress.id,
    left: left.length + (follower.progress.awaiting?.length ?? 0),
  })
  home.wake(follower)
}

/** `earlier` has the stored progress of the jobs that it names. One that is no longer there has been deleted. */
export function awaitJobs(home: Home, waiter: Submitted, earlier: JobProgress[]): Unmet {
  const { after = [] } = waiter.record.spec
  const unmet: Unmet = new Map()
  if (after.length === 0) return unmet
  const isFollowed = (awaited: AwaitedJob): boolean =>
    waiter.kind === 'plain' && isByTask(awaited) && waiter.followed.has(awaited.job)
  const [following, whole] = [after.filter(isFollowed), after.filter((awaited) => !isFollowed(awaited))]
  waiter.progress.following = following.length > 0 ? following : undefined
  waiter.progress.awaiting = whole.length > 0 ? whole : undefined
  if (waiter.kind === 'plain') followAgain(home, waiter, earlier)
  for (const id of new Set(whole.map(({ job }) => job))) {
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
  if (isOver) for (const follower of home.followers.get(id) ?? []) onFollowedEnded(home, follower, progress)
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
