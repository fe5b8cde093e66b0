/** A counting semaphore: first come, first served, and a waiter can give up. */
import '../base/polyfill.ts'
import { abortable } from '../base/abortable.ts'

export class Permits {
  #free: number
  readonly #waiters = new Set<() => void>()

  constructor(count: number) {
    this.#free = count
  }

  async acquire(signal?: AbortSignal): Promise<void> {
    signal?.throwIfAborted()
    if (this.#free > 0) {
      this.#free--
      return
    }
    const granted = Promise.withResolvers<void>()
    this.#waiters.add(granted.resolve)
    try {
      await (signal ? abortable(granted.promise, signal) : granted.promise)
    } catch (error) {
      // The permit may have come together with the abort.
      if (!this.#waiters.delete(granted.resolve)) this.release()
      throw error
    }
  }

  release(): void {
    const [next] = this.#waiters
    if (!next) {
      this.#free++
      return
    }
    this.#waiters.delete(next)
    next()
  }

  async hold<T>(signal: AbortSignal, work: () => Promise<T>): Promise<T> {
    await this.acquire(signal)
    try {
      return await work()
    } finally {
      this.release()
    }
  }
}
