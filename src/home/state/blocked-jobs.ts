/**
 * A job is blocked when every site has declined it. Blocked jobs that are alike take turns to ask again, one in each
 * period, and so do many kinds of them. Otherwise traffic would grow with their number. A new job always asks.
 */
import type { Refusal } from '../../../protocols/peer.ts'
import type { Context } from '../../context/context.ts'
import type { Job } from './job.ts'

/** For each offer, this many more of them ask. So all go soon if there is room for all, and few ask in vain if not. */
const FREED_PER_OFFER = 2
const KINDS_PER_PERIOD = 64

interface AlikeJobs {
  readonly kind: string
  readonly jobs: Set<Job>
  /** From the latest sweep. */
  declines: Map<string, Refusal>
  nextSweepMs: number
}

export class BlockedJobs {
  readonly #context: Context
  readonly #byKind = new Map<string, AlikeJobs>()
  readonly #byJob = new Map<Job, AlikeJobs>()

  constructor(context: Context) {
    this.#context = context
  }

  /** At the end of a sweep. False if the job is not blocked: it has tasks in flight, or a site did not decline. */
  join(job: Job): boolean {
    const { asked, declines } = job.search
    if (job.inFlight > 0 || declines.size < asked.size) return false
    const kind = this.#kindOf(job)
    const alike = this.#byKind.get(kind) ?? { kind, jobs: new Set(), declines, nextSweepMs: 0 }
    alike.jobs.add(job)
    alike.declines = new Map(declines)
    alike.nextSweepMs = this.#nextTurnMs()
    this.#byKind.set(kind, alike)
    this.#byJob.set(job, alike)
    return true
  }

  /** At the start of a sweep: what another job was told since its kind's last turn. Undefined if this one is to ask. */
  declinesFor(job: Job): Map<string, Refusal> | undefined {
    const alike = this.#byJob.get(job)
    if (!alike) return undefined
    if (this.#fits(job, alike)) {
      if (this.#context.nowMs < alike.nextSweepMs) return alike.declines
      alike.nextSweepMs = this.#nextTurnMs()
    }
    this.leave(job)
    return undefined
  }

  leave(job: Job): void {
    const alike = this.#byJob.get(job)
    this.#byJob.delete(job)
    if (alike?.jobs.delete(job) && alike.jobs.size === 0) this.#byKind.delete(alike.kind)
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
    for (const alike of this.#byKind.values()) {
      alike.nextSweepMs = 0
      for (const job of alike.jobs) {
        yield job
        if (job.placeable > 0 && this.#fits(job, alike)) break
      }
    }
  }

  #fits(job: Job, { kind }: AlikeJobs): boolean {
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
