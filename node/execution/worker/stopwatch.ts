/**
 * Times a task, less the time for which its machine was frozen, as by a suspend or SIGSTOP.
 * No clock leaves all of that out, so the watch ticks, and a tick that comes very late counts as one on time.
 */
const TICK_MS = 250
/** A busy machine can be this late. */
const LATE_MS = 1_000

export class Stopwatch {
  readonly #timer: NodeJS.Timeout
  #tickedAtMs: number
  #countedMs = 0

  /** `startMs` is by `performance.now()`. */
  constructor(startMs: number, limitMs: number, onLimit: () => void) {
    this.#tickedAtMs = startMs
    this.#timer = setInterval(
      () => {
        const wasFrozen = this.#count()
        // The task may have ended meanwhile, and the news of that must come first.
        if (!wasFrozen && this.#countedMs >= limitMs) onLimit()
      },
      Math.min(TICK_MS, limitMs),
    )
  }

  /** Returns the time that it ran. */
  stop(): number {
    clearInterval(this.#timer)
    this.#count()
    return Math.round(this.#countedMs)
  }

  #count(): boolean {
    const nowMs = performance.now()
    const passedMs = nowMs - this.#tickedAtMs
    const wasFrozen = passedMs > TICK_MS + LATE_MS
    this.#tickedAtMs = nowMs
    this.#countedMs += wasFrozen ? TICK_MS : passedMs
    return wasFrozen
  }
}
