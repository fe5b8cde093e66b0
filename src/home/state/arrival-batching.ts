/**
 * While jobs pour in and every site is full, new jobs ask for offers in batches. That costs them little, as most must
 * queue anyway, and it spares the home and its neighbours most of their frames and commits.
 */
import type { Bid } from '../../policy/casa/assign.ts'

const PERIOD_MS = 250
/** More rounds than this in one period, none of which found a start within a period, are a flood. */
const FLOOD_ABOVE = 16

export class ArrivalBatching {
  /** The latest period in which a round found every site full, and how many did. */
  #period = 0
  #fullRounds = 0
  /** The last period that counts as flooded. A batch is answered in the period after its own, so a flood carries over. */
  #floodedUpTo = -Infinity

  /** For each round in which other sites were asked. */
  noteRound(bids: Bid[], nowMs: number): void {
    if (bids.some(({ offer }) => (offer.waves[0]?.startMs ?? 0) <= PERIOD_MS)) return
    const period = periodOf(nowMs)
    this.#fullRounds = period === this.#period ? this.#fullRounds + 1 : 1
    this.#period = period
    if (this.#fullRounds > FLOOD_ABOVE) this.#floodedUpTo = period + 1
  }

  /** How long a new job should wait before it asks: in a flood, until the period's end. */
  waitMs(nowMs: number): number {
    const period = periodOf(nowMs)
    return period <= this.#floodedUpTo ? period * PERIOD_MS - nowMs : 0
  }
}

function periodOf(nowMs: number): number {
  return Math.ceil(nowMs / PERIOD_MS)
}
