/**
 * Start estimates for tasks that cannot start now. They are booked one after another into the earliest hole that is
 * long enough, in whichever pool has it, so an estimate counts running work, the queue and the holes between.
 */
import type { Machine } from '../../protocols/worker.ts'
import { mismatch } from '../casa/matching.ts'
import type { Demand, PoolView } from './backfill.ts'
import { Profile } from './profile.ts'
import { expectedEndMs, expectedRunMs } from './run-time.ts'

export class Forecast {
  readonly #pools: { view: PoolView; machine: Machine; profile: Profile }[]
  readonly #nowMs: number
  /** A task cannot start before its like that was booked earlier, so the search goes on from there. */
  #last: { demand: Demand; startMs: number } | undefined

  constructor(pools: PoolView[], nowMs: number) {
    this.#nowMs = nowMs
    this.#pools = pools.map((view) => {
      const releases = view.occupants.map(({ shape, need, startedMs }) => ({
        atMs: expectedEndMs(shape, startedMs, nowMs),
        room: need,
      }))
      return { view, machine: view.machine, profile: new Profile(nowMs, view.free, releases) }
    })
  }

  /** For a task that the backfilling rule lets into this pool at once. */
  bookNow({ shape, need }: Demand, pool: PoolView): void {
    this.#pools.find(({ view }) => view === pool)?.profile.reserve(need, this.#nowMs, expectedRunMs(shape))
  }

  /** For one that it does not, and that must therefore wait for some task to end. Infinity if it fits no pool. */
  bookLater(demand: Demand): number {
    const runMs = expectedRunMs(demand.shape)
    const afterLikeMs = this.#last?.demand === demand ? this.#last.startMs : 0
    let best: Profile | undefined
    let startMs = Infinity
    for (const { machine, profile } of this.#pools) {
      if (mismatch(demand.shape, machine)) continue
      const notBeforeMs = Math.max(
        afterLikeMs,
        profile.nextReleaseMs < Infinity ? profile.nextReleaseMs : this.#nowMs + 1,
      )
      const hereMs = profile.earliest(demand.need, runMs, notBeforeMs)
      if (hereMs < startMs) [best, startMs] = [profile, hereMs]
    }
    best?.reserve(demand.need, startMs, runMs)
    this.#last = { demand, startMs }
    return startMs
  }
}
