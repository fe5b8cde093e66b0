/**
 * CASA's shadow queue: offers that were made and may yet be taken up. They weigh on later offers,
 * so that a burst of requests is not promised the same free slot.
 */
import type { SiteId } from '../../../protocols/ids.ts'
import { PEER_LIMITS } from '../../../protocols/peer-limits.ts'
import type { Demand } from '../estimates/backfill.ts'

interface Promised {
  asker: SiteId
  round: number
  demand: Demand
  /** How many tasks are likely to come of it: a fraction, as other sites were asked too. */
  weight: number
  expiresMs: number
}

export class ShadowQueue {
  #promises: Promised[] = []

  /** Beyond the limits an asker's offers are still good, but weigh on nobody else's. */
  add(promise: Promised): void {
    const open = this.#promises.filter(({ asker }) => asker === promise.asker)
    const weight = open.reduce((sum, other) => sum + other.weight, promise.weight)
    if (open.length < PEER_LIMITS.openOffers && weight <= PEER_LIMITS.tasksOffered) this.#promises.push(promise)
  }

  /** The offer was taken up, and is in the real queue now. */
  redeem(asker: SiteId, round: number): void {
    this.#promises = this.#promises.filter((promise) => promise.asker !== asker || promise.round !== round)
  }

  /** The asker has closed its rounds below this one, and so has passed over their offers. */
  close(asker: SiteId, oldestRound: number): void {
    this.#promises = this.#promises.filter((promise) => promise.asker !== asker || promise.round >= oldestRound)
  }

  /** The tasks to reckon with: one for each whole unit of weight. */
  *likelyTasks(nowMs: number): Generator<Demand> {
    this.#promises = this.#promises.filter((promise) => promise.expiresMs > nowMs)
    let weight = 0
    for (const promise of this.#promises) {
      for (weight += promise.weight; weight >= 1; weight--) yield promise.demand
    }
  }
}
