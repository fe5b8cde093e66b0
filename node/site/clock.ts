/** The node's time: the wall clock, except that it never goes back, and keeps its pace when the wall clock is set back. */

export class Clock {
  #offsetMs = Date.now() - performance.now()

  nowMs(): number {
    const elapsedMs = performance.now()
    this.#offsetMs = Math.max(this.#offsetMs, Date.now() - elapsedMs)
    return Math.floor(elapsedMs + this.#offsetMs)
  }
}
