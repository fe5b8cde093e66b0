/**
 * Gives tasks to instances one at a time, as slots come free, for the jobs where the choice matters. An instance that is
 * slow takes the smallest tasks, and none that faster resources would finish before it.
 */

import type { WorkerId } from '../../../protocols/ids.ts'
import type { Shape } from '../../../protocols/peer.ts'
import { SLOW_FACTOR } from '../../home/placement/task-order.ts'
import type { JobView } from '../../home/state/job.ts'
import type { PoolState } from '../../host/fleet-access.ts'
import { finishMs } from '../../policy/burst/capacity.ts'
import type { RunEstimate, Situation } from '../../policy/burst/situation.ts'
import { roomFor, timesFitting } from '../../policy/estimates/room.ts'
import { type Fleet, type PlanGroup, readyCount, tenancyOfInstance, weightOf } from '../state/fleet.ts'
import { survey } from './survey.ts'

/** A survey serves for this long, unless the faster resources are within this many of an instance's tasks of the end. */
const SURVEY_LASTS = { ms: 5_000, tasks: 4 }
const LEAST_RECALL_MS = 1_000

/** Returns those that got a task. */
export function placeOnInstances(fleet: Fleet): Set<WorkerId> {
  const filled = new Set<WorkerId>()
  for (const group of fleet.instances.size > 0 ? fleet.groups.values() : []) {
    const jobs = [...group.members].filter((job) => job.isPlacedByFleet && readyCount(job) > 0)
    const [first] = jobs.sort((a, b) => pathMsOf(b) - pathMsOf(a))
    if (!first) continue
    const pools = [...openPools(fleet, first)].filter(([pool]) => !filled.has(pool.worker))
    let wanted = 0
    // The fullest first, so that the others can drain.
    for (const [pool, room] of pools.sort(([, a], [, b]) => a - b)) {
      const outlook = outlookFor(fleet, group, pool.worker)
      if (!outlook) continue
      let left = room
      for (const job of jobs) if (left > 0) left -= fill(fleet, group, job, pool, outlook, left)
      // Its room shows the tasks only once the host has had their assignments.
      if (left < room) filled.add(pool.worker)
      if (shapeOn(fleet, first, pool, outlook, weightOf(group, first))) wanted += left
    }
    const queued = jobs.find((job) => job.progress.counts.queued > 0 && job.placeable === 0)
    if (wanted > 0 && queued) recall(fleet, group, queued, wanted)
  }
  return filled
}

function pathMsOf(job: JobView): number {
  return job.kind === 'stage' ? job.pathMs : 0
}

/** Returns how many tasks it took. */
function fill(fleet: Fleet, group: PlanGroup, job: JobView, pool: PoolState, outlook: Outlook, room: number): number {
  return fleet.home.placeOnInstance(job, {
    instance: pool.worker,
    room,
    // If faster resources will not be there at the end, the largest tasks must not be left for last.
    first: outlook.othersEndMs < Infinity ? 'smallest' : 'largest',
    shapeFor: (task) => shapeOn(fleet, job, pool, outlook, weightOf(group, job, task)),
  })
}

/** With how many more of the job's tasks each has room for. */
function openPools(fleet: Fleet, job: JobView): Map<PoolState, number> {
  const { instances, host } = fleet
  const shape = job.rentingShape
  const coming = [...host.view.queue.groups.values()].filter(({ example }) => example.shape.rentedOnly)
  const pools = new Map<PoolState, number>()
  for (const key of instances.keys()) {
    const pool = host.view.pools.get(key)
    const room = pool?.connected ? timesFitting(roomFor(shape), pool.free) : 0
    if (!pool || room === 0 || !fleet.host.takesNow(pool, { ...shape, expectedMs: 1 })) continue
    if (!coming.some(({ example }) => example.shape.tenancy === tenancyOfInstance(key))) pools.set(pool, room)
  }
  return pools
}

/** For a task of this weight, if it would neither be the tail nor outlast the instance. */
function shapeOn(fleet: Fleet, job: JobView, pool: PoolState, outlook: Outlook, weight: number): Shape | undefined {
  const { runMs, deviationMs, isGuess, othersEndMs } = outlook
  if (weight * (runMs + deviationMs) > othersEndMs) return undefined
  const shape = { ...job.rentingShape, tenancy: tenancyOfInstance(pool.worker), rentedOnly: true }
  if (!isGuess) shape.expectedMs = weight * runMs
  return fleet.host.takesNow(pool, shape) ? shape : undefined
}

interface Outlook extends RunEstimate {
  isGuess: boolean
  /** When the resources that are much faster would have finished all that waits, by themselves. */
  othersEndMs: number
}

function outlookFor(fleet: Fleet, group: PlanGroup, key: WorkerId): Outlook | undefined {
  const { nowMs } = fleet.context
  const { surveyed } = group
  const earlier = surveyed && nowMs - surveyed.atMs < SURVEY_LASTS.ms ? outlookIn(surveyed.situation, key) : undefined
  const isFarFromEnd = earlier && earlier.othersEndMs > SURVEY_LASTS.ms + SURVEY_LASTS.tasks * earlier.runMs
  if (earlier && (isFarFromEnd || surveyed?.atMs === nowMs)) return earlier
  group.surveyed = { atMs: nowMs, situation: survey(fleet, group, 0) }
  return outlookIn(group.surveyed.situation, key)
}

function outlookIn({ grid, rented, waiting, evidence }: Situation, key: WorkerId): Outlook | undefined {
  const own = rented.find((slots) => slots.key === key)
  if (!own) return undefined
  const faster = [...grid, ...rented].filter(({ runMs }) => SLOW_FACTOR * runMs < own.runMs)
  const isGuess = evidence === 'none'
  return { ...own, isGuess, othersEndMs: faster.length > 0 && !isGuess ? finishMs(faster, waiting) : Infinity }
}

/** From the host with the longest queue. What comes back goes to an instance before any site is asked for it. */
function recall({ context, home }: Fleet, group: PlanGroup, job: JobView, wanted: number): void {
  const { recalledMs = -Infinity } = group
  const [share] = [...job.shares.values()].sort((a, b) => b.tally.queued - a.tally.queued)
  if (!share?.tally.queued || job.inFlight - share.tally.queued >= job.list.maxParallel) return
  if (context.nowMs - recalledMs < Math.max(LEAST_RECALL_MS, (job.meanRunMs ?? 0) / 4)) return
  group.recalledMs = context.nowMs
  home.recall(job, share, Math.max(0, share.tally.queued - wanted))
}
