/** One listing per interval, shared by all who follow a job. */
import '../../overlay/polyfill.ts'
import { setTimeout as delay } from 'node:timers/promises'
import { append } from '../../../src/effects.ts'
import { errorMessage } from '../../errors.ts'
import { abortable } from '../../files/abortable.ts'
import type { BatchQueue, ListedJob } from './queue.ts'

export interface Listing {
  jobs: ListedJob[]
  named(name: string): ListedJob[]
}

export class QueueWatch {
  /** Why the last poll failed, if it did. */
  trouble: string | undefined
  /** The longest that a recent poll took, with its pause. */
  periodMs = 0
  readonly #signal: AbortSignal
  #next = Promise.withResolvers<Listing | undefined>()

  constructor(signal: AbortSignal) {
    this.#signal = signal
  }

  /** The next listing that is asked for after this call, or undefined if it fails. Rejects once the watch is over. */
  async next(): Promise<Listing | undefined> {
    this.#signal.throwIfAborted()
    const listing = await abortable(this.#next.promise, this.#signal)
    this.#signal.throwIfAborted()
    return listing
  }

  /** Runs until the watch is over. */
  async poll(queue: BatchQueue, everyMs: number): Promise<void> {
    for (let waitMs = 0; await delay(waitMs, true, { signal: this.#signal }).catch(() => false); waitMs = everyMs) {
      const askedAtMs = Date.now()
      const { resolve } = this.#next
      this.#next = Promise.withResolvers()
      try {
        const jobs = await queue.list()
        const byName = new Map<string, ListedJob[]>()
        for (const job of jobs) append(byName, job.name, job)
        this.trouble = undefined
        this.periodMs = Math.max(0.9 * this.periodMs, everyMs + Date.now() - askedAtMs)
        resolve({ jobs, named: (name) => byName.get(name) ?? [] })
      } catch (error) {
        this.trouble = errorMessage(error)
        resolve(undefined)
      }
    }
  }
}
