/** All that the fleet may do with the host: it reads a view, and asks for changes by name. */

import type { WorkerId } from '../../protocols/ids.ts'
import type { Shape } from '../../protocols/peer.ts'
import type { ReadOnly } from '../model/read-only.ts'
import { evict } from './attempts/attempt-states.ts'
import { demandOf } from './negotiation/admission.ts'
import { startAttempts } from './queue/start.ts'
import type { Attempt } from './state/attempt.ts'
import type { Host } from './state/host.ts'
import type { Pool } from './state/pool.ts'
import { dismissWorker, loseWorker } from './workers.ts'

export type PoolState = ReadOnly<Pool>
export type AttemptView = ReadOnly<Attempt>

export class HostAccess {
  readonly view: ReadOnly<Omit<Host, 'context'>>
  readonly #host: Host

  constructor(host: Host) {
    this.view = this.#host = host
  }

  /** Whether the worker would take one of this site's own tasks now. */
  takesNow(pool: PoolState, shape: Shape): boolean {
    const { self, nowMs } = this.#host.context
    return pool.takes(demandOf(this.#host, self.name, shape), nowMs)
  }

  /** The worker takes no task that is expected to end later than this. */
  limitWorker(worker: WorkerId, untilMs: number): void {
    const host = this.#host
    const pool = host.pools.get(worker)
    if (!pool || untilMs === pool.untilMs) return
    host.mayStart ||= untilMs > pool.untilMs && untilMs > host.context.nowMs
    host.forecasts.clear()
    pool.untilMs = untilMs
  }

  /** The worker takes only this renter's tasks, or anyone's again. */
  reserveWorker(worker: WorkerId, renter: number | undefined): void {
    const pool = this.#host.pools.get(worker)
    if (!pool || renter === pool.reservedFor) return
    pool.reservedFor = renter
    this.reviewQueue()
  }

  setTenancies(worker: WorkerId, tenancies: number[]): void {
    const pool = this.#host.pools.get(worker)
    if (pool) pool.machine.tenancies = tenancies
  }

  /** For a pilot's worker, its plan. For a batch system, which tasks it is to leave to its pilots. */
  setPilotRules(worker: WorkerId, rules: Partial<Pick<Pool, 'plan' | 'pilots'>>): void {
    Object.assign(this.#host.pools.get(worker) ?? {}, rules)
  }

  /** After a change in where tasks may start. */
  reviewQueue(): void {
    this.#host.reviewQueue()
  }

  startAttempts(): void {
    startAttempts(this.#host)
  }

  /** Stops the worker's tasks that count on a warning, while there is still time. */
  warnTasks(
    worker: WorkerId,
    reason: string,
    isDue: (attempt: AttemptView, graceMs: number) => boolean = () => true,
  ): void {
    for (const { attempt } of [...(this.#host.pools.get(worker)?.occupants ?? [])]) {
      const { graceMs } = attempt.placement.record.template
      if (graceMs !== undefined && isDue(attempt, graceMs)) evict(this.#host, attempt, reason)
    }
  }

  dismissWorker(worker: WorkerId, reason: string): void {
    dismissWorker(this.#host, worker, reason)
  }

  loseWorker(worker: WorkerId, reason: string): void {
    loseWorker(this.#host, worker, reason)
  }
}
