/** Keeps the hosts of a bag of tasks supplied between rounds: one that gets on with its tasks is sent more. */

import { LIMITS } from '../../../protocols/limits.ts'
import type { Home } from '../state/home.ts'
import type { Job } from '../state/job.ts'
import type { Share } from '../state/share.ts'
import { allowance } from './failing-hosts.ts'
import { headroom, roomByObjective } from './objectives.ts'
import { place, placeable } from './place.ts'
import { mayQueueAhead } from './stage-order.ts'
import { nextTasks } from './task-order.ts'

/** A host's queue must last until its reports have come home and new tasks have gone back. */
const ROUND_TRIP_MS = 250

export function topUp(home: Home, job: Job): void {
  const { neighbours, self, settings } = home.context
  const { bags } = settings
  const { pacing } = bags
  const queuesAhead = bags.queuesAhead && mayQueueAhead(job)
  for (const share of job.shares.values()) {
    if (!share.needsTopUp || pacing || !neighbours.isPermitted(share.host, job.sites(self))) continue
    const wanted = Math.min(shortfall(job, share), placeable(home, job), allowance(home, job, share))
    // If only its objective holds the host back, it is topped up as soon as the objective grows.
    share.needsTopUp = queuesAhead && headroom(share) < wanted
    // Without advance scheduling, only a round can tell whether a slot is free.
    if (!queuesAhead) home.wake(job)
    const count = Math.min(wanted, roomByObjective(job, share))
    const tasks = queuesAhead ? nextTasks(home, job, count, share.host) : []
    if (tasks.length > 0) place(home, job, share.host, tasks, { by: 'top-up' })
    // A task goes back to where it failed only if no other site offers, which takes a round to find out.
    else if (queuesAhead && wanted > 0 && job.waiting.anyAvoids(share.host) && headroom(share) > 0) home.wake(job)
  }
}

/** Short tasks go in batches: their queue is filled only once it is half empty. */
function shortfall(job: Job, { slots, width, runsLong, tally }: Share): number {
  const perSlot = runsLong ? 1 : Math.ceil(ROUND_TRIP_MS / Math.max(job.meanRunMs ?? Infinity, 1))
  const ahead = Math.min(Math.min(slots, 2 * width) * Math.max(perSlot, 1), LIMITS.attemptsPerMessage)
  return perSlot > 1 && tally.queued > ahead / 2 ? 0 : ahead - tally.queued
}
