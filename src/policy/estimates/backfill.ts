/**
 * EASY backfilling, as a gate that tasks pass in turn. The first that cannot start gets a reservation,
 * and later ones may pass it only if they cannot delay it: they end in time, by their limit, or use room that it leaves.
 * The gate works on its own copy of the free room, so the same rule starts tasks and answers "could this start now?".
 */
import type { BatchSystem } from '../../../protocols/job-fields.ts'
import type { Shape } from '../../../protocols/peer.ts'
import type { Tenanted } from '../matching.ts'
import { copyOf, fits, give, type Room, take } from './room.ts'
import { expectedRunMs } from './run-time.ts'

/** What one task asks of this site. */
export interface Demand {
  shape: Shape
  need: Room
  /** The name of its home. */
  home: string
  isGuest: boolean
  /** The batch system that it has options of its own for. */
  system?: BatchSystem
  /** Someone else's job waits in one batch system, and can run nowhere else. */
  only?: PoolView
}

export interface Occupant {
  shape: Shape
  need: Room
  startedMs: number
  dueMs: number
}

/** When its limit ends a task. With no limit, a guess. */
export function dueMsOf(shape: Shape, startedMs: number): number {
  return startedMs + (shape.limitMs ?? expectedRunMs(shape))
}

export interface PoolView {
  machine: Tenanted
  free: Room
  /** In order of `dueMs`. */
  occupants: readonly Occupant[]
  /** Other people's running jobs. */
  others: readonly Occupant[]
  takes(demand: Demand, startMs: number): boolean
}

interface Lane<P> {
  pool: P
  free: Room
  /** Those that passed this gate. */
  admitted: Occupant[]
}

interface Reservation<P> {
  lane: Lane<P>
  startMs: number
  /** What stays free in the pool when the reserved task starts. */
  extra: Room
}

/** The site's own machines before rented ones, and then the fullest, so that the others can drain. */
function isBetter<P extends PoolView>(lane: Lane<P>, than: Lane<P>): boolean {
  const isRented = ({ pool }: Lane<P>): boolean => pool.machine.tenancies !== undefined
  return isRented(lane) === isRented(than) ? lane.free.cpus < than.free.cpus : isRented(than)
}

export class Gate<P extends PoolView> {
  readonly #lanes: Lane<P>[]
  readonly #nowMs: number
  readonly #backfills: boolean
  /** What guests may still take, where the site bounds that. */
  readonly #lendable: Room | undefined
  /** A task that has been passed over before. Its reservation leaves others no room that rests on a guess. */
  readonly #overdue: Demand | undefined
  /** The first that could not start. Its reservation is worked out only when something could pass it. */
  #head: Demand | undefined
  #reservation: Reservation<P> | undefined

  constructor(pools: P[], nowMs: number, backfills: boolean, lendable?: Room, overdue?: Demand) {
    this.#lanes = pools.map((pool) => ({ pool, free: copyOf(pool.free), admitted: [] }))
    this.#nowMs = nowMs
    this.#backfills = backfills
    this.#lendable = lendable && copyOf(lendable)
    this.#overdue = overdue
  }

  /** Whether anything at all could still pass. */
  get isOpen(): boolean {
    return (this.#backfills || !this.#head) && this.#lanes.some((lane) => lane.free.cpus > 0)
  }

  get hasHead(): boolean {
    return this.#head !== undefined
  }

  /** Gives the task room in the pool that it fits most tightly, if it may start now. */
  admit(demand: Demand): P | undefined {
    const lane = this.#laneFor(demand)
    const { shape, need, isGuest } = demand
    const lendable = isGuest ? this.#lendable : undefined
    if (!lane) {
      this.#head ??= demand
      // Guests that need few CPUs must not keep taking those that a larger one waits for.
      if (lendable && need.cpus > lendable.cpus) lendable.cpus = 0
      if (lendable && need.gpus > lendable.gpus) lendable.gpus = 0
      return undefined
    }
    if (lendable) take(lendable, need)
    const reservation = this.#contested(demand, lane)
    if (reservation) take(reservation.extra, need)
    take(lane.free, need)
    lane.admitted.push({ shape, need, startedMs: this.#nowMs, dueMs: dueMsOf(shape, this.#nowMs) })
    return lane.pool
  }

  wouldAdmit(demand: Demand): boolean {
    return this.#laneFor(demand) !== undefined
  }

  #laneFor(demand: Demand): Lane<P> | undefined {
    if (this.#head && !this.#backfills) return undefined
    if (demand.isGuest && this.#lendable && !fits(demand.need, this.#lendable)) return undefined
    let tightest: Lane<P> | undefined
    for (const lane of this.#lanes) {
      if (!fits(demand.need, lane.free) || (tightest && !isBetter(lane, tightest))) continue
      const reservation = this.#contested(demand, lane)
      if (reservation && !fits(demand.need, reservation.extra)) continue
      if (lane.pool.takes(demand, this.#nowMs)) tightest = lane
    }
    return tightest
  }

  /** The reservation, if it is in this lane and the task could still be running when its time comes. */
  #contested({ shape }: Demand, lane: Lane<P>): Reservation<P> | undefined {
    if (!this.#head) return undefined
    this.#reservation ??= this.#reserve(this.#head)
    const reservation = this.#reservation
    return reservation?.lane === lane && this.#nowMs + (shape.limitMs ?? Infinity) > reservation.startMs
      ? reservation
      : undefined
  }

  #reserve(demand: Demand): Reservation<P> | undefined {
    const { need } = demand
    let best: Reservation<P> | undefined
    for (const lane of this.#lanes) {
      if (!lane.pool.takes(demand, this.#nowMs)) continue
      const { pool } = lane
      const unsorted = [...pool.others, ...lane.admitted]
      const occupants =
        unsorted.length > 0 ? [...pool.occupants, ...unsorted].sort((a, b) => a.dueMs - b.dueMs) : pool.occupants
      const extra = copyOf(lane.free)
      const certain = copyOf(lane.free)
      let startMs = this.#nowMs
      for (const occupant of occupants) {
        if (occupant.dueMs > startMs && fits(need, extra)) break
        startMs = Math.max(startMs, occupant.dueMs)
        give(extra, occupant.need)
        if (occupant.shape.limitMs !== undefined) give(certain, occupant.need)
      }
      if (!fits(need, extra) || (best && best.startMs <= startMs)) continue
      const room = demand === this.#overdue ? certain : extra
      take(room, need)
      best = { lane, startMs, extra: room }
    }
    return best
  }
}

const STEPS_PER_DOUBLING = 4

/**
 * How loosely a task would fit a pool. Homes prefer the tightest fit, so that wide holes stay open for wide tasks.
 * It is the CPUs left free beside the task, averaged over its limit, on a coarse scale. A long task thus fits badly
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
