/** Keeps the hosts of a bag of tasks supplied between rounds: one that gets on with its tasks is sent more. */
import { LIMITS } from '../../protocols/limits.ts'
import { assign, nextTasks, placeable } from './assigning.ts'
import type { Job, Share } from './job.ts'
import { allowance } from './set-aside.ts'
import type { Home } from './state.ts'

/** A host's queue must last until its reports have come home and new tasks have gone back. */
const ROUND_TRIP_MS = 250

export function topUp(home: Home, job: Job): void {
  for (const share of job.shares.values()) {
    if (!share.hungry) continue
    share.hungry = false
    const count = Math.min(shortfall(job, share), placeable(home, job), allowance(home, job, share))
    const tasks = nextTasks(job, count, share.host)
    if (tasks.length > 0) assign(home, job, share.host, tasks)
  }
}

/** Short tasks go in batches: their queue is filled only once it is half empty. */
function shortfall(job: Job, { slots, tally }: Share): number {
  const perSlot = Math.ceil(ROUND_TRIP_MS / Math.max(job.meanRunMs ?? Infinity, 1))
  const ahead = Math.min(slots * Math.max(perSlot, 1), LIMITS.attemptsPerMessage)
  return perSlot > 1 && tally.queued > ahead / 2 ? 0 : ahead - tally.queued
}
