/**
 * EASY backfilling. Attempts start in order of arrival. The first that cannot gets a reservation,
 * and later ones may pass it only if they cannot delay it: they end in time, by their limit, or use room that it leaves.
 */
import { mismatch } from '../casa/matching.ts'
import { Profile } from '../estimates/profile.ts'
import { fits, type Room, take } from '../estimates/room.ts'
import { expectedEndMs } from '../estimates/run-time.ts'
import { seat } from './attempts.ts'
import { launch } from './launch.ts'
import type { OnWorker } from './records.ts'
import { type Host, isReady, type Placement, type Pool } from './state.ts'

interface Reservation {
  pool: Pool
  startMs: number
  /** What stays free in the pool when the reserved attempt starts. */
  extra: Room
}

export function startAttempts(host: Host): void {
  if (!host.mayStart) return
  const { nowMs } = host.context
  const pools = [...host.pools.values()].filter((pool) => pool.connected)
  let reservation: Reservation | undefined

  for (const attempt of host.queue) {
    if (!pools.some((pool) => pool.free.cpus > 0)) break
    if (!isReady(attempt)) continue
    const { placement } = attempt
    const outlastsWait = reservation && nowMs + (placement.shape.limitMs ?? Infinity) > reservation.startMs
    const contested = outlastsWait ? reservation : undefined
    const pool = pools.find(
      (pool) =>
        fits(placement.need, pool.free) &&
        (pool !== contested?.pool || fits(placement.need, contested.extra)) &&
        !mismatch(placement.shape, pool.machine),
    )
    if (!pool) {
      reservation ??= reserve(pools, placement, nowMs)
      continue
    }
    if (pool === contested?.pool) take(contested.extra, placement.need)
    seat(host, attempt, pool)
    launch(host, attempt)
  }
  host.mayStart = false
}

function reserve(pools: Pool[], { shape, need }: Placement, nowMs: number): Reservation | undefined {
  let best: Reservation | undefined
  for (const pool of pools) {
    if (mismatch(shape, pool.machine)) continue
    const profile = latestProfile(pool, nowMs)
    const startMs = profile.earliest(need, 1, nowMs)
    if (startMs >= (best?.startMs ?? Infinity)) continue
    best = { pool, startMs, extra: profile.roomAt(startMs) }
    take(best.extra, need)
  }
  return best
}

/** The pool's room if every running attempt uses its whole limit. One with no limit can only be guessed at. */
function latestProfile(pool: Pool, nowMs: number): Profile {
  const releases = [...pool.running].map(({ record, placement: { shape, need } }) => {
    const { sinceMs } = record.state as OnWorker
    const atMs = shape.limitMs === undefined ? expectedEndMs(shape, sinceMs, nowMs) : sinceMs + shape.limitMs
    return { atMs, room: need }
  })
  return Profile.of(nowMs, pool.free, releases)
}
