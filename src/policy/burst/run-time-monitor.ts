/**
 * Watches the run times of one job's tasks on one class of resource. If they are all off alike from the first, the
 * estimate was wrong. If they go off after some point, the resource has changed, and what came before no longer counts.
 */
import { NO_RESULTS, type Results, withResult } from './run-estimate.ts'

/** This many results show whether an estimate holds, and this many in a row show a change; or a whole wave, if more. */
const TO_JUDGE = 3
const TO_SHOW_CHANGE = 5
/** A mean is off if it differs by this part, and by this many deviations. */
const OFF_BY = { part: 0.25, deviations: 2 }

export interface Finding {
  kind: 'wrong-estimate' | 'change'
  expectedMs: number
  foundMs: number
}

export class RunTimeMonitor {
  results = NO_RESULTS
  /** What the latest plan took a task to need, while there were no results. */
  guessMs: number | undefined
  /** The results before the streak, and the streak: those in a row that were all longer, or all shorter. */
  #before = NO_RESULTS
  #streak = NO_RESULTS
  #judgedMs = Infinity

  /** `width` is how many of the tasks run at once on this class. */
  add(ranMs: number, width: number, nowMs: number): Finding | undefined {
    const earlier = this.results
    this.results = withResult(earlier, ranMs)
    if (this.results.count >= Math.max(TO_JUDGE, width) && this.#judgedMs === Infinity) return this.#judgeGuess(nowMs)
    // A wave's results come quickest first, which would look like a slowdown.
    if (nowMs - ranMs < this.#judgedMs) return undefined

    const goesOn = this.#streak.count > 0 && this.#side(ranMs, 0.5) === this.#side(meanOf(this.#streak), 0.5)
    if (!goesOn) this.#before = earlier
    this.#streak = this.#side(ranMs, 0.5) === 0 ? NO_RESULTS : withResult(goesOn ? this.#streak : NO_RESULTS, ranMs)
    if (this.#streak.count < Math.max(TO_SHOW_CHANGE, width) || this.#side(meanOf(this.#streak), 1) === 0)
      return undefined
    this.results = this.#streak
    this.#streak = NO_RESULTS
    this.#judgedMs = nowMs
    return { kind: 'change', expectedMs: meanOf(this.#before), foundMs: meanOf(this.results) }
  }

  #judgeGuess(nowMs: number): Finding | undefined {
    const foundMs = meanOf(this.results)
    const { guessMs: expectedMs = foundMs } = this
    this.#judgedMs = nowMs
    return Math.abs(foundMs - expectedMs) > OFF_BY.part * expectedMs
      ? { kind: 'wrong-estimate', expectedMs, foundMs }
      : undefined
  }

  /** 1 or -1 if the time is longer or shorter than those before, by this part of what counts as off. */
  #side(ranMs: number, part: number): number {
    const meanMs = meanOf(this.#before)
    const deviationMs = Math.sqrt(Math.max(0, this.#before.sumOfSquares / this.#before.count - meanMs ** 2))
    const offMs = Math.max(OFF_BY.part * meanMs, OFF_BY.deviations * deviationMs)
    return Math.abs(ranMs - meanMs) > part * offMs ? Math.sign(ranMs - meanMs) : 0
  }
}

const meanOf = ({ sumMs, count }: Results): number => sumMs / count
