/** How loosely a task would fit a pool. Homes prefer the tightest fit, so that wide holes stay open for wide tasks. */
import { type Demand, dueMsOf, type PoolView } from './backfill.ts'

const STEPS_PER_DOUBLING = 4

/**
 * The CPUs left free beside the task, averaged over its limit, on a coarse scale. A long task thus fits badly
 * in a pool that is full now but about to empty, which it alone would keep from emptying.
 */
export function slackOf({ free, occupants }: PoolView, { shape, need }: Demand, nowMs: number): number {
  const endMs = dueMsOf(shape, nowMs)
  let spareCpus = free.cpus - need.cpus
  for (const occupant of occupants) {
    if (occupant.dueMs >= endMs) break
    spareCpus += occupant.need.cpus * Math.min(1, (endMs - occupant.dueMs) / (endMs - nowMs || 1))
  }
  return Math.round(STEPS_PER_DOUBLING * Math.log2(1 + spareCpus))
}
