/** One listing per interval, shared by all who follow a job. While nobody needs one, the system is left alone. */
import '../../base/polyfill.ts'
import { setTimeout as delay } from 'node:timers/promises'
import { raceSignal } from 'race-signal'
import { append } from '../../../src/model/collections/multimap.ts'
import { errorMessage } from '../../base/errors.ts'
import type { BatchQueue, ListedJob } from './queue.ts'

/** The bounds on the interval, unless site.yaml sets one. */
const QUICKEST_MS = 2_000
const SLOWEST_MS = 10_000
/** A quiet queue is listed after this share of the time for which it has been quiet. */
const QUIET_SHARE = 1 / 4
/** After a slow listing, the pause is this many times as long as the listing took. */
const REST_FACTOR = 20

export interface Listing {
  jobs: ListedJob[]
  named(name: string): ListedJob[]
}

export class QueuePoller {
  /** Why the last poll failed, if it did. */
  trouble: string | undefined
  /** The longest that a recent poll took, with its pause. */
  periodMs = 0
  readonly slowestMs: number
  readonly #quickestMs: number
  readonly #signal: AbortSignal
  #activeAtMs = -Infinity
  #listedAtMs = -Infinity
  /** Whether somebody waits for the next listing. */
  #isAsked = false
  #wake = (): void => {}
  #next = Promise.withResolvers<Listing | undefined>()

  constructor(everySeconds: number | undefined, signal: AbortSignal) {
    this.#quickestMs = everySeconds === undefined ? QUICKEST_MS : everySeconds * 1000
    this.slowestMs = everySeconds === undefined ? SLOWEST_MS : everySeconds * 1000
    this.#signal = signal
  }

  /** Something has happened to one of the site's jobs, so more may follow soon. */
  noteActivity(): void {
    this.#activeAtMs = performance.now()
  }

  /** How old the last listing is. */
  get ageMs(): number {
    return performance.now() - this.#listedAtMs
  }

  /** The next listing that is asked for after this call, or undefined if it fails. Rejects once the poller is stopped. */
  next(): Promise<Listing | undefined> {
    this.#isAsked = true
    this.#wake()
    return this.nextIfAny()
  }

  /** As `next`, but it does not itself cause the queue to be listed. */
  async nextIfAny(): Promise<Listing | undefined> {
    this.#signal.throwIfAborted()
    const listing = await raceSignal(this.#next.promise, this.#signal)
    this.#signal.throwIfAborted()
    return listing
  }

  /** Runs until the poller is stopped. `isNeeded` tells whether to go on listing though nobody asks. */
  async poll(queue: Pick<BatchQueue, 'list'>, isNeeded: () => boolean): Promise<void> {
    while (!this.#signal.aborted) {
      const askedAtMs = performance.now()
      const { resolve } = this.#next
      this.#next = Promise.withResolvers()
      this.#isAsked = false
      resolve(await this.#list(queue))
      this.#listedAtMs = performance.now()
      await this.#pause(performance.now() - askedAtMs)
      if (!this.trouble) this.periodMs = Math.max(0.9 * this.periodMs, performance.now() - askedAtMs)
      while (!this.#isAsked && !this.trouble && !isNeeded() && !this.#signal.aborted) await this.#sleepUntilAsked()
    }
  }

  #sleepUntilAsked(): Promise<void> {
    return new Promise((resolve) => {
      this.#wake = resolve
      setTimeout(resolve, this.slowestMs).unref()
    })
  }

  async #list(queue: Pick<BatchQueue, 'list'>): Promise<Listing | undefined> {
    try {
      const jobs = await queue.list()
      const byName = new Map<string, ListedJob[]>()
      for (const job of jobs) append(byName, job.name, job)
      this.trouble = undefined
      return { jobs, named: (name) => byName.get(name) ?? [] }
    } catch (error) {
      this.trouble = errorMessage(error)
      return undefined
    }
  }

  /** It sleeps in steps, so that new activity cuts it short. */
  async #pause(tookMs: number): Promise<void> {
    for (let pausedMs = 0; !this.#signal.aborted; ) {
      await delay(this.#quickestMs, undefined, { signal: this.#signal }).catch(() => {})
      pausedMs += this.#quickestMs
      const wantedMs = Math.max(QUIET_SHARE * (performance.now() - this.#activeAtMs), REST_FACTOR * tookMs)
      if (pausedMs >= Math.min(wantedMs, this.slowestMs)) return
    }
  }
}
