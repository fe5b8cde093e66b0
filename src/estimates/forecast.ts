/**
 * Start estimates for tasks that cannot start now. They are booked one after another into the earliest hole that is
 * long enough, in whichever pool has it, so an estimate counts running work, the queue and the holes between.
 */
import { type Demand, type PoolView, takes } from './backfill.ts'
import { Profile, type Release } from './profile.ts'
import { expectedEndMs, expectedRunMs } from './run-time.ts'

interface PoolProfile {
  view: PoolView
  profile: Profile
}

export class Forecast {
  readonly #pools: PoolProfile[]
  /** A task cannot start before its like that was booked earlier, so the search goes on from there. */
  #last: { demand: Demand; startMs: number } | undefined

  private constructor(pools: PoolProfile[]) {
    this.#pools = pools
  }

  static of(pools: PoolView[], nowMs: number): Forecast {
    const releasesOf = ({ occupants }: PoolView): Release[] =>
      occupants.map(({ shape, need, startedMs }) => ({ atMs: expectedEndMs(shape, startedMs, nowMs), room: need }))
    return new Forecast(pools.map((view) => ({ view, profile: Profile.of(nowMs, view.free, releasesOf(view)) })))
  }

  copy(): Forecast {
    return new Forecast(this.#pools.map(({ view, profile }) => ({ view, profile: profile.copy() })))
  }

  get nextReleaseMs(): number {
    return Math.min(...this.#pools.map(({ profile }) => profile.nextReleaseMs))
  }

  /** For a task that the backfilling rule lets into this pool at once. */
  bookNow({ shape, need }: Demand, pool: PoolView, nowMs: number): void {
    this.#pools.find(({ view }) => view === pool)?.profile.reserve(need, nowMs, expectedRunMs(shape))
  }

  /** For one that it does not, and that must therefore wait for some task to end. Infinity if it fits no pool. */
  bookLater(demand: Demand, nowMs: number): number {
    const runMs = expectedRunMs(demand.shape)
    const afterLikeMs = this.#last?.demand === demand ? this.#last.startMs : 0
    let best: Profile | undefined
    let startMs = Infinity
    for (const { view, profile } of this.#pools) {
      if (!takes(view, demand.shape, nowMs)) continue
      const releaseMs = profile.nextReleaseMs < Infinity ? profile.nextReleaseMs : nowMs + 1
      const hereMs = profile.earliest(demand.need, runMs, Math.max(afterLikeMs, releaseMs))
      if (hereMs >= startMs || !takes(view, demand.shape, hereMs)) continue
      best = profile
      startMs = hereMs
    }
    best?.reserve(demand.need, startMs, runMs)
    this.#last = { demand, startMs }
    return startMs
  }
}
