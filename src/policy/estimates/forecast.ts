/**
 * Start estimates for tasks that cannot start now. They are booked one after another into the earliest hole that is
 * long enough, in whichever pool has it, so an estimate counts running work, the queue and the holes between.
 */
import type { Demand, Occupant, PoolView } from './backfill.ts'
import { Profile, type Release } from './profile.ts'
import type { Room } from './room.ts'
import { expectedEndMs, expectedRunMs } from './run-time.ts'

interface PoolProfile {
  view: PoolView
  profile: Profile
}

/** Where a site bounds what guests hold: the room that they have left, and those that run. */
export interface Lent {
  free: Room
  occupants: Occupant[]
}

export class Forecast {
  readonly #pools: PoolProfile[]
  readonly #lent: Profile | undefined
  /** A task cannot start before its like that was booked earlier, so the search goes on from there. */
  #last: { demand: Demand; startMs: number } | undefined

  private constructor(pools: PoolProfile[], lent: Profile | undefined) {
    this.#pools = pools
    this.#lent = lent
  }

  static of(pools: PoolView[], nowMs: number, lent?: Lent): Forecast {
    const releaseOf = ({ shape, need, startedMs }: Occupant): Release => ({
      atMs: expectedEndMs(shape, startedMs, nowMs),
      room: need,
    })
    const profileOf = (free: Room, occupants: Occupant[]): Profile => Profile.of(nowMs, free, occupants.map(releaseOf))
    return new Forecast(
      pools.map((view) => ({ view, profile: profileOf(view.free, [...view.occupants, ...view.others]) })),
      lent && profileOf(lent.free, lent.occupants),
    )
  }

  copy(): Forecast {
    return new Forecast(
      this.#pools.map(({ view, profile }) => ({ view, profile: profile.copy() })),
      this.#lent?.copy(),
    )
  }

  get nextReleaseMs(): number {
    return Math.min(...this.#pools.map(({ profile }) => profile.nextReleaseMs))
  }

  /** For a task that the backfilling rule lets into this pool at once. */
  bookNow({ shape, need, isGuest }: Demand, pool: PoolView, nowMs: number): void {
    this.#pools.find(({ view }) => view === pool)?.profile.reserve(need, nowMs, expectedRunMs(shape))
    if (isGuest) this.#lent?.reserve(need, nowMs, expectedRunMs(shape))
  }

  /** For one that it does not, and that must therefore wait for some task to end. Infinity if it fits no pool. */
  bookLater(demand: Demand, nowMs: number): number {
    const runMs = expectedRunMs(demand.shape)
    const afterLikeMs = this.#last?.demand === demand ? this.#last.startMs : 0
    const lent = demand.isGuest ? this.#lent : undefined
    const notBeforeMs = lent?.earliest(demand.need, runMs, Math.max(afterLikeMs, nowMs)) ?? afterLikeMs
    let best: Profile | undefined
    let startMs = Infinity
    for (const { view, profile } of this.#pools) {
      if (!view.takes(demand, nowMs)) continue
      const releaseMs = profile.nextReleaseMs < Infinity ? profile.nextReleaseMs : nowMs + 1
      const hereMs = profile.earliest(demand.need, runMs, Math.max(notBeforeMs, releaseMs))
      if (hereMs >= startMs || !view.takes(demand, hereMs)) continue
      best = profile
      startMs = hereMs
    }
    best?.reserve(demand.need, startMs, runMs)
    if (best) lent?.reserve(demand.need, startMs, runMs)
    this.#last = { demand, startMs }
    return startMs
  }
}
