/**
 * Gives tasks to instances one at a time, as slots come free, for the jobs where the choice matters. An instance that is
 * slow takes the smallest tasks, and none that faster resources would finish before it.
 */

import type { WorkerId } from '../../../protocols/ids.ts'
import type { Shape } from '../../../protocols/peer.ts'
import { assignToInstance, placeable } from '../../home/placement/place.ts'
import { bySize, SLOW_FACTOR } from '../../home/placement/task-order.ts'
import type { Job } from '../../home/state/job.ts'
import { isUnstartableAt } from '../../home/state/waiting-tasks.ts'
import { demandOf } from '../../host/negotiation/admission.ts'
import type { Pool } from '../../host/state/pool.ts'
import { finishMs } from '../../policy/burst/capacity.ts'
import type { RunEstimate, Situation } from '../../policy/burst/situation.ts'
import { roomFor, timesFitting } from '../../policy/estimates/room.ts'
import { type Fleet, readyCount, tenancyOfInstance, type Watched, weightOf } from '../state/fleet.ts'
import { survey } from './survey.ts'

/** A survey serves for this long, unless the faster resources are within this many of an instance's tasks of the end. */
const SURVEY_LASTS = { ms: 5_000, tasks: 4 }
const LEAST_RECALL_MS = 1_000

/** Returns those that got a task. */
export function feedInstances(fleet: Fleet): Set<WorkerId> {
  const fed = new Set<WorkerId>()
  for (const watched of fleet.instances.size > 0 ? fleet.watched.values() : []) {
    const hungry = [...watched.members].filter((job) => job.isFed && readyCount(job) > 0)
    const [first] = hungry.sort((a, b) => b.pathMs - a.pathMs)
    // The fullest first, so that the others can drain.
    const pools = [...(first ? openPools(fleet, first) : [])].filter(([pool]) => !fed.has(pool.worker))
    let wanted = 0
    for (const [pool, room] of pools.sort(([, a], [, b]) => a - b)) {
      const outlook = outlookFor(fleet, watched, pool.worker)
      let left = outlook ? room : 0
      for (const job of hungry) if (outlook && left > 0) left -= feed(fleet, watched, job, pool, outlook, left)
      // Its room shows the tasks only once the host has had their assignments.
      if (outlook && left < room) fed.add(pool.worker)
      if (outlook && first && shapeOn(fleet, first, pool, outlook, weightOf(watched, first))) wanted += left
    }
    const queued = hungry.find((job) => job.progress.counts.queued > 0 && job.placeable === 0)
    if (wanted > 0 && queued) recall(fleet, watched, queued, wanted)
  }
  return fed
}

/** With how many more of the job's tasks each has room for. */
function openPools(fleet: Fleet, job: Job): Map<Pool, number> {
  const { instances, host } = fleet
  const shape = job.rentingShape
  const coming = [...host.queue.lines.values()].filter(({ like }) => like.shape.rentedOnly)
  const pools = new Map<Pool, number>()
  for (const key of instances.keys()) {
    const pool = host.pools.get(key)
    const room = pool?.connected ? timesFitting(roomFor(shape), pool.free) : 0
    if (!pool || room === 0 || !takesNow(fleet, pool, { ...shape, expectedMs: 1 })) continue
    if (!coming.some(({ like }) => like.shape.tenancy === tenancyOfInstance(key))) pools.set(pool, room)
  }
  return pools
}

function takesNow({ host, context }: Fleet, pool: Pool, shape: Shape): boolean {
  return pool.takes(demandOf(host, context.self.name, shape), context.nowMs)
}

/** Returns how many tasks it took. */
function feed(fleet: Fleet, watched: Watched, job: Job, pool: Pool, outlook: Outlook, room: number): number {
  const { home } = fleet
  const count = Math.min(room, placeable(home, job))
  // If faster resources will not be there at the end, the largest tasks must not be left for last.
  const tasks = count > 0 ? bySize(home, job, count, outlook.othersEndMs < Infinity ? 'smallest' : 'largest') : []
  let fed = 0
  for (const task of tasks) {
    if (fed === count) break
    const shape = shapeOn(fleet, job, pool, outlook, weightOf(watched, job, task.task))
    if (!shape || isUnstartableAt(task, home.context.self)) continue
    assignToInstance(home, job, task, pool.worker, shape)
    fed++
  }
  return fed
}

/** For a task of this weight, if it would neither be the tail nor outlast the instance. */
function shapeOn(fleet: Fleet, job: Job, pool: Pool, outlook: Outlook, weight: number): Shape | undefined {
  const { runMs, deviationMs, isGuess, othersEndMs } = outlook
  if (weight * (runMs + deviationMs) > othersEndMs) return undefined
  const shape = { ...job.rentingShape, tenancy: tenancyOfInstance(pool.worker), rentedOnly: true }
  if (!isGuess) shape.expectedMs = weight * runMs
  return takesNow(fleet, pool, shape) ? shape : undefined
}

interface Outlook extends RunEstimate {
  isGuess: boolean
  /** When the resources that are much faster would have finished all that waits, by themselves. */
  othersEndMs: number
}

function outlookFor(fleet: Fleet, watched: Watched, key: WorkerId): Outlook | undefined {
  const { nowMs } = fleet.context
  const { surveyed } = watched
  const earlier = surveyed && nowMs - surveyed.atMs < SURVEY_LASTS.ms ? outlookIn(surveyed.situation, key) : undefined
  const isFarFromEnd = earlier && earlier.othersEndMs > SURVEY_LASTS.ms + SURVEY_LASTS.tasks * earlier.runMs
  if (earlier && (isFarFromEnd || surveyed?.atMs === nowMs)) return earlier
  watched.surveyed = { atMs: nowMs, situation: survey(fleet, watched, 0) }
  return outlookIn(watched.surveyed.situation, key)
}

function outlookIn({ grid, rented, waiting, evidence }: Situation, key: WorkerId): Outlook | undefined {
  const own = rented.find((slots) => slots.key === key)
  if (!own) return undefined
  const faster = [...grid, ...rented].filter(({ runMs }) => SLOW_FACTOR * runMs < own.runMs)
  const isGuess = evidence === 'none'
  return { ...own, isGuess, othersEndMs: faster.length > 0 && !isGuess ? finishMs(faster, waiting) : Infinity }
}

/** From the host with the longest queue. What comes back is fed before any site is asked for it. */
function recall({ context }: Fleet, watched: Watched, job: Job, wanted: number): void {
  const { recalledMs = -Infinity } = watched
  const [share] = [...job.shares.values()].sort((a, b) => b.tally.queued - a.tally.queued)
  if (!share?.tally.queued || job.inFlight - share.tally.queued >= job.list.maxParallel) return
  if (context.nowMs - recalledMs < Math.max(LEAST_RECALL_MS, (job.meanRunMs ?? 0) / 4)) return
  watched.recalledMs = context.nowMs
  const keepQueued = Math.max(0, share.tally.queued - wanted)
  context.effects.send(share.host.id, { type: 'objective', job: job.record.id, keepQueued })
}
