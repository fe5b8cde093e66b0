/**
 * The last stage of a task whose job has `deliver`. Its result is settled, but it counts as running until its node has
 * written its outputs, so that whoever waits for it finds them there.
 */

import { LIMITS } from '../../protocols/limits.ts'
import { type Outcome, treeOf } from '../../protocols/outcome.ts'
import type { Event } from '../model/events.ts'
import { hasEnded, type TaskRecord } from '../model/records/home.ts'
import type { Home } from './state/home.ts'
import type { Job } from './state/job.ts'
import { beginDelivery, conclude, refresh } from './state/task-states.ts'

export function hasDelivery(job: Job, outcome: Outcome): boolean {
  return !!job.record.spec.deliver?.length && treeOf(outcome).length > 0
}

/** As `conclude`, for a task that `outcome` has decided. */
export function concludeOnceDelivered(
  home: Home,
  job: Job,
  task: TaskRecord,
  { state, site, outcome }: { state: 'succeeded' | 'failed'; site: string; outcome: Outcome },
): void {
  if (task.decidedBy === undefined || !hasDelivery(job, outcome)) conclude(home, job, task, state, site)
  else beginDelivery(home, job, task, { result: task.decidedBy, state }, site)
}

export function onDelivered(home: Home, event: Event & { type: 'delivered' }): void {
  const job = home.jobs.get(event.job)
  const task = job?.tasks.get(event.task)
  if (!job || !task?.delivery) return
  const { state } = task.delivery
  const index = job.list.indexOf(task.task)
  const failure = event.failure && `delivery: ${event.failure}`.slice(0, LIMITS.reasonLength)
  const notice = (hasEnded(task.state) && failure) || event.notice?.slice(0, LIMITS.reasonLength)
  task.delivery = undefined
  if (notice) {
    const { progress } = job.submitted
    progress.deliveryNotices = {
      first: progress.deliveryNotices?.first ?? notice,
      count: (progress.deliveryNotices?.count ?? 0) + 1,
    }
    home.note(job, { type: 'delivered', index, notice })
  }
  if (!state || hasEnded(task.state)) return refresh(home, job, task)
  if (failure) {
    task.isUndelivered = state === 'succeeded' || undefined
    const fix = task.isUndelivered
      ? '`peerbatch retry` delivers again, and runs nothing'
      : '`peerbatch fetch` gets the outputs'
    task.reason = [task.reason, `${failure} (${fix})`].filter(Boolean).join('; ')
    home.note(job, { type: 'delivered', index, notice: failure })
  }
  conclude(home, job, task, failure ? 'failed' : state, task.site)
  home.wake(job)
}
