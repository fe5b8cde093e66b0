/**
 * Jobs that are alike, and that every site has declined, take turns to ask again: one of them in each period.
 * Many kinds take turns as well. Otherwise traffic would grow with their number. A new job always asks for itself.
 */
import type { Refusal } from '../../../protocols/peer.ts'
import type { Context } from '../../context/context.ts'
import type { Job } from './job.ts'

/** For each offer, this many more of them ask. So all go soon if there is room for all, and few ask in vain if not. */
const FREED_PER_OFFER = 2
const KINDS_PER_PERIOD = 64

interface Standstill {
  readonly kind: string
  readonly jobs: Set<Job>
  /** From the latest sweep. */
  declines: Map<string, Refusal>
  nextSweepMs: number
}

export class BlockedJobs {
  readonly #context: Context
  readonly #byKind = new Map<string, Standstill>()
  readonly #byJob = new Map<Job, Standstill>()

  constructor(context: Context) {
    this.#context = context
  }

  /** At the end of a sweep. False if the job is at no standstill: it has tasks in flight, or a site did not decline. */
  join(job: Job): boolean {
    const { asked, declines } = job.search
    if (job.inFlight > 0 || declines.size < asked.size) return false
    const kind = this.#kindOf(job)
    const standstill = this.#byKind.get(kind) ?? { kind, jobs: new Set(), declines, nextSweepMs: 0 }
    standstill.jobs.add(job)
    standstill.declines = new Map(declines)
    standstill.nextSweepMs = this.#nextTurnMs()
    this.#byKind.set(kind, standstill)
    this.#byJob.set(job, standstill)
    return true
  }

  /** At the start of a sweep: what another job was told since its kind's last turn. Undefined if this one is to ask. */
  declinesFor(job: Job): Map<string, Refusal> | undefined {
    const standstill = this.#byJob.get(job)
    if (!standstill) return undefined
    if (this.#fits(job, standstill)) {
      if (this.#context.nowMs < standstill.nextSweepMs) return standstill.declines
      standstill.nextSweepMs = this.#nextTurnMs()
    }
    this.leave(job)
    return undefined
  }

  leave(job: Job): void {
    const standstill = this.#byJob.get(job)
    this.#byJob.delete(job)
    if (standstill?.jobs.delete(job) && standstill.jobs.size === 0) this.#byKind.delete(standstill.kind)
  }

  /** The job has had an offer. Returns those of its kind that should ask now. */
  free(job: Job): Job[] {
    if (this.#byKind.size === 0) return []
    const freed: Job[] = []
    for (const other of this.#byKind.get(this.#kindOf(job))?.jobs ?? []) {
      this.leave(other)
      if (freed.push(other) === FREED_PER_OFFER) break
    }
    return freed
  }

  /** There is news. Yields the jobs that should ask now: of each kind, up to the first that can speak for the rest. */
  *outdate(): Generator<Job> {
    for (const standstill of this.#byKind.values()) {
      standstill.nextSweepMs = 0
      for (const job of standstill.jobs) {
        yield job
        if (job.placeable > 0 && this.#fits(job, standstill)) break
      }
    }
  }

  #fits(job: Job, { kind }: Standstill): boolean {
    return job.inFlight === 0 && kind === this.#kindOf(job)
  }

  #kindOf(job: Job): string {
    return JSON.stringify([{ ...job.shape, inputBytes: undefined }, job.sites(this.#context.self)])
  }

  /** Turns that are further apart come at random, so that the kinds do not all ask at once. */
  #nextTurnMs(): number {
    const { nowMs, settings, random } = this.#context
    const meanDelay = this.#byKind.size / KINDS_PER_PERIOD - 1
    return nowMs + settings.rescheduleMs * (1 + (meanDelay > 0 ? 2 * meanDelay * random.fraction() : 0))
  }
}
