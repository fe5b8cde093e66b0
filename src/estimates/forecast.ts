/**
 * Start estimates. Tasks are booked one after another into the earliest hole that is long enough,
 * in whichever pool has it, so an estimate counts running work, the queue and the holes between.
 */
import type { Shape } from '../../protocols/peer.ts'
import type { Machine } from '../../protocols/worker.ts'
import { mismatch } from '../casa/matching.ts'
import type { Profile } from './profile.ts'
import type { Room } from './room.ts'
import { expectedRunMs } from './run-time.ts'

/** What one task asks of this site. */
export interface Demand {
  shape: Shape
  need: Room
}

export interface PoolOutlook {
  machine: Machine
  profile: Profile
}

export interface Booking {
  /** Infinity when the task fits no pool. */
  startMs: number
  /** The CPUs that its pool has left at that time. */
  spareCpus: number
}

export class Forecast {
  readonly #pools: PoolOutlook[]
  /** A task cannot start before its like that was booked earlier, so the search goes on from there. */
  #last: { demand: Demand; startMs: number } | undefined

  constructor(pools: PoolOutlook[]) {
    this.#pools = pools
  }

  /** For bookings that are only supposed. */
  copy(): Forecast {
    return new Forecast(this.#pools.map(({ machine, profile }) => ({ machine, profile: profile.copy() })))
  }

  book(demand: Demand, nowMs: number): Booking {
    const runMs = expectedRunMs(demand.shape)
    const notBeforeMs = Math.max(nowMs, this.#last?.demand === demand ? this.#last.startMs : 0)
    let best: Profile | undefined
    let startMs = Infinity
    for (const { machine, profile } of this.#pools) {
      const hereMs = mismatch(demand.shape, machine) ? Infinity : profile.earliest(demand.need, runMs, notBeforeMs)
      if (hereMs < startMs) [best, startMs] = [profile, hereMs]
    }
    if (!best) return { startMs, spareCpus: 0 }
    best.reserve(demand.need, startMs, runMs)
    this.#last = { demand, startMs }
    return { startMs, spareCpus: best.roomAt(startMs).cpus }
  }
}
