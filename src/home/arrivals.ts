/**
 * New jobs that pour in ask for offers in batches. One by one, each few would cost the home and its neighbours their
 * own frames and commits for every step of the negotiation. A job that comes by itself never waits.
 */

const PERIOD_MS = 50
/** More new jobs than this in one period are a flood. */
const FLOOD_ABOVE = 16

export class Arrivals {
  #period = 0
  #count = 0
  #countBefore = 0

  /** Counts a new job, and returns how long it should wait before it asks: in a flood, until the period's end. */
  admit(nowMs: number): number {
    const period = Math.ceil(nowMs / PERIOD_MS)
    if (period !== this.#period) {
      this.#countBefore = period === this.#period + 1 ? this.#count : 0
      this.#period = period
      this.#count = 0
    }
    this.#count++
    return Math.max(this.#count, this.#countBefore) > FLOOD_ABOVE ? period * PERIOD_MS - nowMs : 0
  }
}
