/**
 * The critical path goes first. A stage of one task is placed by its queue (stage-rounds.ts). A bag finds its hosts as
 * any other job does, but only while no stage ahead of it in its queue has tasks to place.
 */

import { expectedRunMs } from '../../policy/estimates/run-time.ts'
import type { Home } from '../state/home.ts'
import type { Job, WorkflowQueue } from '../state/job.ts'
import type { StageJob } from '../state/workflow.ts'

const SHORT_RUN_MS = 5_000

/** Whether the job is a bag that must let another stage go first. It is woken when that is over. */
export function mustYield(job: Job): boolean {
  if (job.kind !== 'stage' || !job.bag) return false
  if (job.pathMs >= job.queue.leadPathMs && job.submitted.opening.size === 0) return false
  job.queue.yielding.add(job)
  return true
}

/** Whether a bag's tasks may wait at hosts. Short ones may always, as they keep no other stage waiting for long. */
export function mayQueueAhead(job: Job): boolean {
  if (job.kind !== 'stage' || expectedRunMs(job.shape) < SHORT_RUN_MS || job.pathMs >= job.queue.nextPathMs) return true
  job.queue.restrained.add(job)
  return false
}

/** Wakes the stages whose turn has come. */
export function moveUp(home: Home, queue: WorkflowQueue): void {
  if (queue.isStale && (queue.ready[0]?.pathMs ?? -1) >= queue.bagPathMs) home.seeking.add(queue)
  const wakeFrom = (bags: Set<StageJob>, pathMs: number): void => {
    for (const bag of bags) if (bag.pathMs >= pathMs && bags.delete(bag)) home.wake(bag)
  }
  if (queue.yielding.size > 0) wakeFrom(queue.yielding, queue.leadPathMs)
  if (queue.restrained.size > 0) wakeFrom(queue.restrained, queue.isStale ? 0 : queue.nextPathMs)
  if (queue.ready.length === 0) queue.isStale = false
}
