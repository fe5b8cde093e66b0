/**
 * How long tasks would wait here. An outlook is a scratch copy of the host's future:
 * each task that is supposed takes its room, and so delays those supposed after it.
 */
import { type Demand, Gate } from '../estimates/backfill.ts'
import { Forecast } from '../estimates/forecast.ts'
import { expectedRunMs } from '../estimates/run-time.ts'
import type { Pool } from './pool.ts'
import type { Attempt, Host, QueueForecast } from './state.ts'

/** Behind a longer queue than this, the holes no longer matter and the sum of the work tells as much. */
const FORECAST_UP_TO = 128

export interface Prospect {
  waitMs: number
  /** Where it would run, if it starts now. */
  pool?: Pool
}

export interface Outlook {
  suppose(demand: Demand): Prospect
  /** For an attempt in the queue. */
  waitOf(attempt: Attempt): number
}

export function outlookOf(host: Host): Outlook {
  return host.context.settings.casa.bids === 'backlog' ? new Backlog(host) : new Backfilling(host)
}

/** The gate as it stands behind the queue. Attempts that still wait for their inputs count as taking their room. */
export function gateBehindQueue(host: Host, onAdmit?: (attempt: Attempt, pool: Pool) => void): Gate<Pool> {
  const gate = new Gate([...host.pools.values()], host.context.nowMs, host.context.settings.backfills)
  for (const attempt of host.queue) {
    if (gate.hasHead || !gate.isOpen) break
    const pool = gate.admit(attempt.placement)
    if (pool) onAdmit?.(attempt, pool)
  }
  return gate
}

/** The published estimate: the work that is ahead, spread over all CPUs. It sees neither running work nor holes. */
class Backlog implements Outlook {
  readonly #host: Host
  readonly #cpus: number
  #cpuMs: number

  constructor(host: Host) {
    this.#host = host
    this.#cpus = [...host.pools.values()].reduce((sum, pool) => sum + pool.capacity.cpus, 0) || 1
    this.#cpuMs = host.queue.cpuMs
  }

  suppose({ need, shape }: Demand): Prospect {
    const waitMs = this.#cpuMs / this.#cpus
    this.#cpuMs += need.cpus * expectedRunMs(shape)
    return { waitMs }
  }

  /** As if the queue's work were spread evenly over its places. */
  waitOf({ arrival }: Attempt): number {
    const { cpuMs, firstArrival, nextArrival } = this.#host.queue
    return (cpuMs * (arrival - firstArrival + 1)) / (nextArrival - firstArrival) / this.#cpus
  }
}

/** Whether a task starts now is the backfilling rule's own answer. Only if it does not is a forecast made. */
class Backfilling implements Outlook {
  readonly #host: Host
  readonly #gate: Gate<Pool>
  /** Supposed tasks that passed the gate before there was a forecast to book them in. */
  readonly #admitted: { demand: Demand; pool: Pool }[] = []
  #later: Forecast | Backlog | undefined

  constructor(host: Host) {
    this.#host = host
    this.#gate = gateBehindQueue(host)
    if (host.queue.size > FORECAST_UP_TO) this.#later = new Backlog(host)
  }

  suppose(demand: Demand): Prospect {
    const { nowMs } = this.#host.context
    const pool = this.#gate.admit(demand)
    if (pool) {
      if (this.#later instanceof Forecast) this.#later.bookNow(demand, pool, nowMs)
      else this.#admitted.push({ demand, pool })
      return { waitMs: 0, pool }
    }
    if (this.#later instanceof Backlog) return this.#later.suppose(demand)
    if (!this.#later) {
      this.#later = queueForecast(this.#host).forecast.copy()
      for (const { demand, pool } of this.#admitted) this.#later.bookNow(demand, pool, nowMs)
    }
    return { waitMs: this.#later.bookLater(demand, nowMs) - nowMs }
  }

  waitOf(attempt: Attempt): number {
    if (this.#later instanceof Backlog) return this.#later.waitOf(attempt)
    return Math.max(0, (queueForecast(this.#host).startsMs.get(attempt) ?? 0) - this.#host.context.nowMs)
  }
}

/** Kept until an attempt comes or goes, or something that it foresees should have happened. */
function queueForecast(host: Host): QueueForecast {
  const { nowMs } = host.context
  if (host.forecast && nowMs < host.forecast.validUntilMs) return host.forecast
  const forecast = Forecast.of([...host.pools.values()], nowMs)
  const startsMs = new Map<Attempt, number>()
  gateBehindQueue(host, (attempt, pool) => {
    forecast.bookNow(attempt.placement, pool, nowMs)
    startsMs.set(attempt, nowMs)
  })
  const validUntilMs = forecast.nextReleaseMs
  for (const attempt of host.queue) {
    if (!startsMs.has(attempt)) startsMs.set(attempt, forecast.bookLater(attempt.placement, nowMs))
  }
  host.forecast = { forecast, startsMs, validUntilMs }
  return host.forecast
}
