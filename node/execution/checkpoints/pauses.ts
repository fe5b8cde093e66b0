/**
 * Tells the pause between two saves from a gap within one. A program that saves several files has none of them open in
 * the gaps, so only the length shows which it is: a pause is nearly as long as the longest that the program has made lately.
 */

/** The part of the longest recent pause that counts, and the length that always does. */
const ENOUGH = { share: 0.6, ms: 5_000 }
/** A pause is remembered for so many times its length. One that was a mere hiccup must not hold checkpoints up for long. */
const MEMORY = { times: 4, leastMs: 10_000, mostMs: 60_000 }

export class Pauses {
  readonly #everyMs: number
  #recent: { lengthMs: number; untilMs: number }[] = []
  #sinceMs: number
  #isFirst = true

  constructor(everyMs: number, nowMs: number) {
    this.#everyMs = everyMs
    this.#sinceMs = nowMs
  }

  lengthMs(nowMs: number): number {
    return nowMs - this.#sinceMs
  }

  neededMs(nowMs: number): number {
    const lengths = this.#recent.filter(({ untilMs }) => untilMs > nowMs).map(({ lengthMs }) => lengthMs)
    return Math.min(ENOUGH.ms, ENOUGH.share * Math.max(0, ...lengths))
  }

  /** The last look that found nothing new was at `quietMs`. A pause counts only for as long as it was seen to last. */
  noteChange(quietMs: number, changedMs: number, wasMidSave = false): void {
    const [lengthMs, nowMs] = [wasMidSave ? 0 : this.lengthMs(quietMs), changedMs]
    const usualMs = Math.min(MEMORY.times * lengthMs, Math.max(this.#everyMs, MEMORY.mostMs))
    // The first includes the program's start, and so says little about those that follow.
    const keptMs = this.#isFirst
      ? Math.min(lengthMs, MEMORY.leastMs)
      : Math.max(usualMs, Math.min(this.#everyMs, MEMORY.leastMs))
    const untilMs = nowMs + keptMs
    const stillCounts = (other: { lengthMs: number; untilMs: number }): boolean =>
      other.untilMs > nowMs && (other.lengthMs > lengthMs || other.untilMs > untilMs)
    this.#recent = [...this.#recent.filter(stillCounts), { lengthMs, untilMs }]
    this.#sinceMs = nowMs
    this.#isFirst = false
  }

  /** A file was found open this far into a pause. So the program stalls in mid-write, and its long pauses prove nothing. */
  noteOpen(nowMs: number): void {
    const lengthMs = this.lengthMs(nowMs)
    if (lengthMs < this.neededMs(nowMs)) return
    this.#recent = this.#recent.filter((pause) => pause.lengthMs < lengthMs)
    this.#sinceMs = nowMs
  }
}
