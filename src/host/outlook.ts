/**
 * How long tasks would wait here. An outlook is a scratch copy of the host's future:
 * each task that is supposed takes its room, and so delays those supposed after it.
 */
import { type Demand, Gate } from '../estimates/backfill.ts'
import { Forecast } from '../estimates/forecast.ts'
import { expectedRunMs } from '../estimates/run-time.ts'
import type { Pool } from './pool.ts'
import type { Attempt, Host } from './state.ts'

/** Behind a longer queue than this, the holes no longer matter and the sum of the work tells as much. */
const FORECAST_UP_TO = 128

export interface Prospect {
  waitMs: number
  /** The CPUs that it would leave free, if it starts now. */
  spareCpus: number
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
    const pool = gate.admit(attempt.placement)?.pool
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
    return { waitMs, spareCpus: 0 }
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
  readonly #admitted: { demand: Demand; pool: Pool }[] = []
  readonly #waitsMs = new Map<Attempt, number>()
  #later: Forecast | Backlog | undefined

  constructor(host: Host) {
    this.#host = host
    this.#gate = gateBehindQueue(host, (attempt, pool) => {
      this.#admitted.push({ demand: attempt.placement, pool })
      this.#waitsMs.set(attempt, 0)
    })
  }

  suppose(demand: Demand): Prospect {
    const admission = this.#gate.admit(demand)
    if (admission) {
      if (this.#later instanceof Forecast) this.#later.bookNow(demand, admission.pool)
      else this.#admitted.push({ demand, pool: admission.pool })
      return { waitMs: 0, spareCpus: admission.spareCpus }
    }
    const later = this.#lookAhead()
    if (later instanceof Backlog) return later.suppose(demand)
    return { waitMs: later.bookLater(demand) - this.#host.context.nowMs, spareCpus: 0 }
  }

  waitOf(attempt: Attempt): number {
    const later = this.#lookAhead()
    return this.#waitsMs.get(attempt) ?? (later instanceof Backlog ? later.waitOf(attempt) : 0)
  }

  #lookAhead(): Forecast | Backlog {
    const host = this.#host
    if (host.queue.size > FORECAST_UP_TO) this.#later ??= new Backlog(host)
    if (this.#later) return this.#later
    const { nowMs } = host.context
    const forecast = new Forecast([...host.pools.values()], nowMs)
    for (const { demand, pool } of this.#admitted) forecast.bookNow(demand, pool)
    for (const attempt of host.queue) {
      if (!this.#waitsMs.has(attempt)) this.#waitsMs.set(attempt, forecast.bookLater(attempt.placement) - nowMs)
    }
    this.#later = forecast
    return forecast
  }
}
