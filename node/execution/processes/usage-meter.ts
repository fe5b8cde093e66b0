/**
 * A task's CPU time and peak memory. The kernel's counts cost nothing, but they know only the largest process, and
 * only those that were waited for. So a task that lives long enough is also sampled.
 */
import type { TaskUsage } from '../../../protocols/outcome.ts'
import { errorMessage } from '../../base/errors.ts'
import type { KernelCounts } from './program.ts'
import { cpuSeconds, heldTogetherKiB, largestKiB, withChildren } from './usage.ts'

/** Samples are a sixteenth of the task's age apart, within these bounds. */
const PERIOD_MS = { least: 32, most: 256 }
/** Each kind of measuring is followed by a rest this many times as long. */
const REST_FACTOR = 100
export const PAGE_KIB = 4
/** About what the smallest program holds. */
const LEAST_KIB = 1024

let ownPeakKiB = 0

export class UsageMeter {
  readonly #task: { pids(): Promise<number[]> }
  readonly #bornMs = performance.now()
  #timer: NodeJS.Timeout | undefined
  #isStopped = false
  #pids: number[] = []
  #nextSearchMs = 0
  #nextSumMs = 0
  #cpuSeconds: number | undefined
  #peakKiB: number | undefined

  constructor(task: { pids(): Promise<number[]> }) {
    this.#task = task
    if (process.platform === 'linux') this.#sampleAfter(PERIOD_MS.least)
  }

  /** `counted` is absent if the task's first process still runs, or was not this process's to wait for. */
  stop(counted: KernelCounts | undefined): TaskUsage {
    this.#isStopped = true
    clearTimeout(this.#timer)
    const cpu = counted ? Math.max(counted.cpuSeconds, this.#cpuSeconds ?? 0) : this.#cpuSeconds
    const peakKiB = counted ? Math.max(this.#countedPeakKiB(counted), this.#peakKiB ?? 0) : this.#peakKiB
    return {
      cpuSeconds: cpu && Math.round(1000 * cpu) / 1000,
      peakMemoryMiB: peakKiB && Math.ceil(peakKiB / 102.4) / 10,
    }
  }

  /**
   * Without a reaper, the kernel's figure is the task's only if it is above this process's own. A smaller task that
   * ended before any sample is judged by the pages that it touched.
   */
  #countedPeakKiB({ largestKiB: reapedKiB, maxResidentKiB, pageFaults = 0 }: KernelCounts): number {
    if (reapedKiB !== undefined) return reapedKiB
    if (maxResidentKiB === undefined) return this.#peakKiB ?? LEAST_KIB + PAGE_KIB * pageFaults
    // Not `process.resourceUsage()`, which in its turn starts with the figure of the node that started this worker.
    if (maxResidentKiB > ownPeakKiB) ownPeakKiB = largestKiB([process.pid])
    // The kernel's running totals are a little behind, by an amount that differs between two readings.
    if (maxResidentKiB > 1.05 * ownPeakKiB) return maxResidentKiB
    return this.#peakKiB ?? Math.min(maxResidentKiB, LEAST_KIB + PAGE_KIB * pageFaults)
  }

  /** Tasks of a like age are sampled at the same instants, so that they share one reading of the process table. */
  #sampleAfter(restMs: number): void {
    const nowMs = performance.now()
    const partMs = 2 ** Math.floor(Math.log2((nowMs - this.#bornMs) / 16))
    const periodMs = Math.min(Math.max(partMs, PERIOD_MS.least), PERIOD_MS.most)
    this.#timer = setTimeout(() => void this.#sample(), restMs + periodMs - ((nowMs + restMs) % periodMs))
  }

  async #sample(): Promise<void> {
    let restMs = PERIOD_MS.most
    try {
      if (performance.now() >= this.#nextSearchMs) {
        const restAfterSearch = timeWork()
        this.#pids = await this.#task.pids()
        this.#nextSearchMs = performance.now() + restAfterSearch()
      }
      const restAfterSample = timeWork()
      const pids = withChildren(this.#pids)
      this.#cpuSeconds = Math.max(this.#cpuSeconds ?? 0, cpuSeconds(pids))
      let peakKiB = Math.max(this.#peakKiB ?? 0, largestKiB(pids))
      restMs = restAfterSample()
      if (performance.now() >= this.#nextSumMs) {
        const restAfterSum = timeWork()
        peakKiB = heldTogetherKiB(pids, peakKiB)
        this.#nextSumMs = performance.now() + restAfterSum()
      }
      this.#peakKiB = peakKiB || undefined
    } catch (error) {
      console.error(`cannot measure a task: ${errorMessage(error)}`)
    }
    if (!this.#isStopped) this.#sampleAfter(restMs)
  }
}

/** Returns a function that tells how long to rest after the work done since. */
function timeWork(): () => number {
  const before = process.cpuUsage()
  return () => {
    const { user, system } = process.cpuUsage(before)
    return (REST_FACTOR * (user + system)) / 1000
  }
}
