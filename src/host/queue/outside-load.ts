/** Other people's jobs in a batch system, in the terms in which the host's own attempts are planned. */
import type { WorkerId } from '../../../protocols/ids.ts'
import type { Shape } from '../../../protocols/peer.ts'
import type { Load } from '../../../protocols/worker.ts'
import { RULES } from '../../model/rules.ts'
import { type Demand, dueMsOf, type Occupant } from '../../policy/estimates/backfill.ts'
import { fits, roomFor } from '../../policy/estimates/room.ts'
import { expectedRunMs } from '../../policy/estimates/run-time.ts'
import type { Host } from '../state/host.ts'
import type { Pool } from '../state/pool.ts'

/** So many waiting jobs are planned one by one. The rest count as one that fills the system. */
const PLANNED_JOBS = 64

export function noteLoad(host: Host, worker: WorkerId, { running, waiting }: Load): void {
  const pool = host.pools.get(worker)
  if (!pool) return
  const { nowMs } = host.context
  const occupant = (shape: Shape): Occupant => ({
    shape,
    need: roomFor(shape),
    startedMs: nowMs,
    dueMs: dueMsOf(shape, nowMs),
  })
  const demand = (shape: Shape): Demand => ({ shape, need: roomFor(shape), home: '', isGuest: false, only: pool })
  const runnable = waiting.filter((job) => fits(job, pool.capacity))
  const restCpuMs = runnable.slice(PLANNED_JOBS).reduce((sum, job) => sum + job.cpus * expectedRunMs(job), 0)
  pool.othersWaiting = runnable.slice(0, PLANNED_JOBS).map(demand)
  if (restCpuMs > 0) pool.othersWaiting.push(demand({ ...pool.capacity, limitMs: restCpuMs / pool.capacity.cpus }))

  pool.replaceOthers(running.map(occupant))
  const heldMs = heldBackMs(pool, nowMs)
  if (heldMs > RULES.batchLagMs) {
    pool.replaceOthers([...pool.others, occupant({ cpus: pool.free.cpus, memoryMiB: 0, gpus: 0, limitMs: heldMs })])
  }
  host.forecasts.clear()
  host.mayHaveRoom = true
}

/**
 * How long an attempt has waited beside room that would hold it. The system then has a reason that no poll shows,
 * such as a limit on this account, and the best guess is that it will last as long again.
 */
function heldBackMs({ lodged, free }: Pool, nowMs: number): number {
  for (const attempt of lodged) {
    attempt.passedOverMs = fits(attempt.placement.need, free) ? (attempt.passedOverMs ?? nowMs) : undefined
  }
  return [...lodged].reduce((longestMs, { passedOverMs = nowMs }) => Math.max(longestMs, nowMs - passedOverMs), 0)
}
