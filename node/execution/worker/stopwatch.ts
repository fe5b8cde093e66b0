/**
 * Times a task, less the time for which its machine was frozen, as by a suspend or SIGSTOP.
 * No clock leaves all of that out, so the watch ticks, and a tick that comes very late counts as one on time.
 */
const TICK_MS = 250
/** A busy machine can be this late. */
const LATE_MS = 1_000

export interface Stopwatch {
  readMs(): number
  /** Returns the time that it ran. */
  stop(): number
}

/** `startMs` is by `performance.now()`. */
export function startStopwatch(startMs: number, limitMs: number, onLimit: () => void): Stopwatch {
  let tickedAtMs = startMs
  let countedMs = 0

  /** Returns whether the task is known to be over its limit. */
  function tick(): boolean {
    const passedMs = performance.now() - tickedAtMs
    const wasFrozen = passedMs > TICK_MS + LATE_MS
    tickedAtMs += passedMs
    countedMs += wasFrozen ? TICK_MS : passedMs
    // After a freeze the task may have ended already, and the news of that must come first.
    return !wasFrozen && countedMs >= limitMs
  }

  const timer = setInterval(() => tick() && onLimit(), Math.min(TICK_MS, limitMs))
  const readMs = (): number => {
    tick()
    return Math.round(countedMs)
  }
  return {
    readMs,
    stop() {
      clearInterval(timer)
      return readMs()
    },
  }
}
