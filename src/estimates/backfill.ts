/**
 * EASY backfilling, as a gate that tasks pass in order of arrival. The first that cannot start gets a reservation,
 * and later ones may pass it only if they cannot delay it: they end in time, by their limit, or use room that it leaves.
 * The gate works on its own copy of the free room, so the same rule starts tasks and answers "could this start now?".
 */
import type { Shape } from '../../protocols/peer.ts'
import { mismatch, type Tenanted } from '../casa/matching.ts'
import { RULES } from '../settings.ts'
import { fits, give, type Room, take } from './room.ts'
import { expectedRunMs } from './run-time.ts'

/** What one task asks of this site. */
export interface Demand {
  shape: Shape
  need: Room
}

export interface Occupant extends Demand {
  startedMs: number
  dueMs: number
}

/** When its limit ends a task. With no limit, a guess. */
export function dueMsOf(shape: Shape, startedMs: number): number {
  return startedMs + (shape.limitMs ?? expectedRunMs(shape))
}

export interface PoolView {
  machine: Tenanted
  /** It takes no task that is expected to end later. */
  untilMs: number
  /** If set, it takes only this renter's tasks. */
  reservedFor?: number
  free: Room
  /** In order of `dueMs`. */
  occupants: readonly Occupant[]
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

export function takes(pool: PoolView, shape: Shape, startMs: number): boolean {
  const isOpen = pool.reservedFor === undefined || pool.reservedFor === shape.renter
  const runMs = (shape.expectedMs ?? shape.limitMs) === undefined ? RULES.leastTrialMs : expectedRunMs(shape)
  return isOpen && startMs + runMs <= pool.untilMs && !mismatch(shape, pool.machine)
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
  /** The first that could not start. Its reservation is worked out only when something could pass it. */
  #head: Demand | undefined
  #reservation: Reservation<P> | undefined

  constructor(pools: P[], nowMs: number, backfills: boolean) {
    this.#lanes = pools.map((pool) => ({ pool, free: { ...pool.free }, admitted: [] }))
    this.#nowMs = nowMs
    this.#backfills = backfills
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
    if (!lane) {
      this.#head ??= demand
      return undefined
    }
    const { shape, need } = demand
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
    let tightest: Lane<P> | undefined
    for (const lane of this.#lanes) {
      if (!fits(demand.need, lane.free) || (tightest && !isBetter(lane, tightest))) continue
      const reservation = this.#contested(demand, lane)
      if (reservation && !fits(demand.need, reservation.extra)) continue
      if (takes(lane.pool, demand.shape, this.#nowMs)) tightest = lane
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

  #reserve({ shape, need }: Demand): Reservation<P> | undefined {
    let best: Reservation<P> | undefined
    for (const lane of this.#lanes) {
      if (!takes(lane.pool, shape, this.#nowMs)) continue
      const { admitted, pool } = lane
      const occupants =
        admitted.length > 0 ? [...pool.occupants, ...admitted].sort((a, b) => a.dueMs - b.dueMs) : pool.occupants
      const extra = { ...lane.free }
      let startMs = this.#nowMs
      for (const occupant of occupants) {
        if (occupant.dueMs > startMs && fits(need, extra)) break
        startMs = Math.max(startMs, occupant.dueMs)
        give(extra, occupant.need)
      }
      if (!fits(need, extra) || (best && best.startMs <= startMs)) continue
      take(extra, need)
      best = { lane, startMs, extra }
    }
    return best
  }
}
