/** A counting semaphore whose waiters can give up. They are served in order. */
import { Sema } from 'async-sema'
import { raceSignal } from 'race-signal'

export class Semaphore extends Sema {
  override async acquire(signal?: AbortSignal): Promise<void> {
    signal?.throwIfAborted()
    const granted = super.acquire()
    await raceSignal(granted, signal).catch((error) => {
      void granted.then(() => this.release())
      throw error
    })
  }

  /** `signal` ends only the wait. Work that has begun keeps its place until it settles. */
  async hold<T>(signal: AbortSignal, work: () => Promise<T>): Promise<T> {
    await this.acquire(signal)
    try {
      return await work()
    } finally {
      this.release()
    }
  }
}
