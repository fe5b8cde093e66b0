/** Keeps launches within EC2's allowance of five at once and two a second, and slows down when EC2 throttles anyway. */

import { setTimeout as sleep } from 'node:timers/promises'
import { Semaphore } from '../../base/semaphore.ts'

const BURST = 5
const INTERVAL_MS = 500
const LONGEST_INTERVAL_MS = 16_000

export class LaunchPace {
  #intervalMs = INTERVAL_MS
  #tokens = BURST
  #countedMs = performance.now()
  readonly #line = new Semaphore(1)

  /** Resolves when one more launch may go, in the order of asking. */
  turn(signal: AbortSignal): Promise<void> {
    return this.#line.hold(signal, async () => {
      while (this.#refill() < 1) await sleep((1 - this.#tokens) * this.#intervalMs, undefined, { signal })
      this.#tokens--
    })
  }

  /** The allowance is the whole account's, so others may be using it up. */
  slowDown(): void {
    this.#refill()
    this.#tokens = 0
    this.#intervalMs = Math.min(this.#intervalMs * 1.5, LONGEST_INTERVAL_MS)
  }

  speedUp(): void {
    this.#intervalMs = Math.max(this.#intervalMs / 2, INTERVAL_MS)
  }

  #refill(): number {
    const nowMs = performance.now()
    this.#tokens = Math.min(BURST, this.#tokens + (nowMs - this.#countedMs) / this.#intervalMs)
    this.#countedMs = nowMs
    return this.#tokens
  }
}
