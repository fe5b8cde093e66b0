/**
 * How long tasks would wait here. An estimate is a scratch copy of the host's future:
 * each task that is supposed takes its room, and so delays those supposed after it.
 */
import { type Demand, Gate } from '../../policy/estimates/backfill.ts'
import { Forecast, type Lent } from '../../policy/estimates/forecast.ts'
import type { Attempt } from '../state/attempt.ts'
import type { Host, QueueForecast } from '../state/host.ts'
import type { Pool } from '../state/pool.ts'
import { cpuMsOf } from '../state/queue.ts'
import { stillLendable } from './lending.ts'

/** Behind a longer queue than this, the holes no longer matter and the sum of the work tells as much. */
const FORECAST_UP_TO = 128

export interface Prospect {
  waitMs: number
  /** Where it would run, if it starts now. */
  pool?: Pool
}

export interface WaitEstimate {
  suppose(demand: Demand): Prospect
  /** For an attempt in the queue. */
  waitOf(attempt: Attempt): number
}

/** From the place in the queue that one more task like `newcomer` would get. */
export function estimateWaits(host: Host, newcomer: Demand): WaitEstimate {
  return new (host.context.settings.casa.bids === 'backlog' ? Backlog : Backfilling)(host, newcomer)
}

/** The gate as it stands behind what is ahead. Attempts that still wait for their inputs count as taking their room. */
export function gateFor(host: Host, newcomer?: Demand, onAdmit?: (ahead: Ahead, pool: Pool) => void): Gate<Pool> {
  const { nowMs, settings } = host.context
  const overdue = host.queue.seniority?.overdue?.placement
  const gate = new Gate([...host.pools.values()], nowMs, settings.backfills, stillLendable(host), overdue)
  for (const ahead of gate.isOpen ? aheadOf(host, newcomer) : []) {
    const pool = gate.admit(demandIn(ahead))
    if (pool) onAdmit?.(ahead, pool)
    if (gate.hasHead || !gate.isOpen) break
  }
  return gate
}

/** An attempt of this site's, or someone else's job in a batch system. */
export type Ahead = Attempt | Demand

function demandIn(ahead: Ahead): Demand {
  return 'placement' in ahead ? ahead.placement : ahead
}

function* aheadOf(host: Host, newcomer: Demand | undefined): Generator<Ahead> {
  for (const pool of host.pools.values()) yield* pool.othersWaiting
  yield* host.queue.inTurn(newcomer)
}

/** The published estimate: the work that is ahead, spread over all CPUs. It sees neither running work nor holes. */
class Backlog implements WaitEstimate {
  readonly #host: Host
  readonly #cpus: number
  readonly #othersCpuMs: number
  #cpuMs: number

  constructor(host: Host, newcomer: Demand) {
    const pools = [...host.pools.values()]
    const submitter = host.queue.submitterOf(newcomer)
    this.#host = host
    this.#cpus = pools.reduce((sum, pool) => sum + pool.capacity.cpus, 0) || 1
    this.#othersCpuMs = pools.flatMap((pool) => pool.othersWaiting).reduce((sum, job) => sum + cpuMsOf(job), 0)
    this.#cpuMs = this.#othersCpuMs + host.queue.cpuMsUntil(submitter, submitter.waitingCpuMs)
  }

  suppose(demand: Demand): Prospect {
    const waitMs = this.#cpuMs / this.#cpus
    this.#cpuMs += cpuMsOf(demand)
    return { waitMs }
  }

  /** As if its submitter's work were spread evenly over its places. */
  waitOf({ arrival, placement }: Attempt): number {
    const { queue } = this.#host
    const submitter = queue.submitterOf(placement)
    const firstArrival = submitter.waiting.values().next().value?.arrival ?? arrival
    const ownCpuMs =
      (submitter.waitingCpuMs * (arrival - firstArrival + 1)) / (submitter.lastArrival - firstArrival + 1)
    return (this.#othersCpuMs + queue.cpuMsUntil(submitter, ownCpuMs)) / this.#cpus
  }
}

/** Whether a task starts now is the backfilling rule's own answer. Only if it does not is a forecast made. */
class Backfilling implements WaitEstimate {
  readonly #host: Host
  readonly #newcomer: Demand
  readonly #gate: Gate<Pool>
  /** Supposed tasks that passed the gate before there was a forecast to book them in. */
  readonly #admitted: { demand: Demand; pool: Pool }[] = []
  #queued: QueueForecast | Backlog | undefined
  #later: Forecast | Backlog | undefined

  constructor(host: Host, newcomer: Demand) {
    this.#host = host
    this.#newcomer = newcomer
    this.#gate = gateFor(host, newcomer)
  }

  suppose(demand: Demand): Prospect {
    const { nowMs } = this.#host.context
    const pool = this.#gate.admit(demand)
    if (pool) {
      if (this.#later instanceof Forecast) this.#later.bookNow(demand, pool, nowMs)
      else this.#admitted.push({ demand, pool })
      return { waitMs: 0, pool }
    }
    this.#later ??= this.#withAdmitted()
    if (this.#later instanceof Backlog) return this.#later.suppose(demand)
    return { waitMs: this.#later.bookLater(demand, nowMs) - nowMs }
  }

  waitOf(attempt: Attempt): number {
    const queued = this.#plan()
    if (queued instanceof Backlog) return queued.waitOf(attempt)
    return Math.max(0, (queued.startsMs.get(attempt) ?? 0) - this.#host.context.nowMs)
  }

  #plan(): QueueForecast | Backlog {
    this.#queued ??= queueForecast(this.#host, this.#newcomer) ?? new Backlog(this.#host, this.#newcomer)
    return this.#queued
  }

  #withAdmitted(): Forecast | Backlog {
    const queued = this.#plan()
    if (queued instanceof Backlog) return queued
    const forecast = queued.forecast.copy()
    for (const { demand, pool } of this.#admitted) forecast.bookNow(demand, pool, this.#host.context.nowMs)
    return forecast
  }
}

/**
 * Undefined if too much is ahead. What is ahead of any submitter is the start of one and the same order, so its length
 * names a forecast. That is kept until an attempt comes or goes, or something that it foresees should have happened.
 */
function queueForecast(host: Host, newcomer: Demand): QueueForecast | undefined {
  const { nowMs } = host.context
  if (host.queue.submitterOf(newcomer).waiting.size > FORECAST_UP_TO) return undefined
  const queue: Ahead[] = []
  for (const ahead of aheadOf(host, newcomer)) if (queue.push(ahead) > FORECAST_UP_TO) return undefined
  const kept = host.forecasts.get(queue.length)
  if (kept && nowMs < kept.validUntilMs) return kept

  const forecast = Forecast.of([...host.pools.values()], nowMs, lentOf(host))
  const startsMs = new Map<Ahead, number>()
  gateFor(host, newcomer, (ahead, pool) => {
    forecast.bookNow(demandIn(ahead), pool, nowMs)
    startsMs.set(ahead, nowMs)
  })
  const made = { forecast, startsMs, validUntilMs: forecast.nextReleaseMs }
  for (const ahead of queue) if (!startsMs.has(ahead)) startsMs.set(ahead, forecast.bookLater(demandIn(ahead), nowMs))
  host.forecasts.set(queue.length, made)
  return made
}

function lentOf(host: Host): Lent | undefined {
  const free = stillLendable(host)
  if (!free) return undefined
  const seats = [...host.pools.values()].flatMap((pool) => pool.occupants)
  return { free, occupants: seats.filter(({ attempt }) => attempt.placement.isGuest) }
}
