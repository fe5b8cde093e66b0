/**
 * The critical path goes first. A stage of one task is placed by its queue (stage-rounds.ts). A bag finds its hosts as
 * any other job does, but only while no stage ahead of it in its queue has tasks to place.
 */
import { expectedRunMs } from '../../policy/estimates/run-time.ts'
import type { Home } from '../state/home.ts'
import type { Job } from '../state/job.ts'
import type { Line } from '../state/stage-queue.ts'

const SHORT_RUN_MS = 5_000

/** Whether the job is a bag that must let another stage go first. It is woken when that is over. */
export function mustYield(job: Job): boolean {
  const { line, workflow } = job
  if (!line || job.list.count === 1 || (job.pathMs >= line.leadPathMs && !workflow?.opening.size)) return false
  line.yielding.add(job)
  return true
}

/** Whether a bag's tasks may wait at hosts. Short ones may always, as they keep no other stage waiting for long. */
export function mayQueueAhead(job: Job): boolean {
  const { line } = job
  if (!line || expectedRunMs(job.shape) < SHORT_RUN_MS || job.pathMs >= line.nextPathMs) return true
  line.restrained.add(job)
  return false
}

/** Stirs those whose turn has come. */
export function moveUp(home: Home, line: Line): void {
  if (line.isStale && (line.ready[0]?.pathMs ?? -1) >= line.bagPathMs) home.seeking.add(line)
  const wakeFrom = (bags: Set<Job>, pathMs: number): void => {
    for (const bag of bags) if (bag.pathMs >= pathMs && bags.delete(bag)) home.wake(bag)
  }
  if (line.yielding.size > 0) wakeFrom(line.yielding, line.leadPathMs)
  if (line.restrained.size > 0) wakeFrom(line.restrained, line.isStale ? 0 : line.nextPathMs)
  if (line.ready.length === 0) line.isStale = false
}
