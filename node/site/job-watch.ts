/** Lets a call wait until a job's stored state is as it wants. */
import { EventEmitter, once } from 'node:events'
import type { JobId } from '../../protocols/ids.ts'
import type { Write } from '../../src/model/effects.ts'

export class JobWatch {
  readonly #changes = new EventEmitter().setMaxListeners(0)

  /** For writes that are committed. */
  announce(writes: Write[]): void {
    for (const { kind, record } of writes) {
      if (kind === 'progress' || kind === 'delete-job') this.#changes.emit(`job ${record.id}`)
      if (kind === 'progress' && record.endedMs !== undefined) this.#changes.emit('ended', record.id)
    }
  }

  /** It may be told of one end more than once. */
  onEnded(listener: (id: JobId) => void): void {
    this.#changes.on('ended', listener)
  }

  /** Resolves when `isDone` holds, the time is up, or the signal aborts. */
  async until(id: JobId, isDone: () => boolean, timeoutMs: number, signal: AbortSignal): Promise<void> {
    if (signal.aborted || isDone()) return
    const late = new AbortController()
    const timer = setTimeout(() => late.abort(), timeoutMs)
    const over = AbortSignal.any([signal, late.signal])
    try {
      do await once(this.#changes, `job ${id}`, { signal: over })
      while (!isDone())
    } catch (error) {
      if (!over.aborted) throw error
    } finally {
      clearTimeout(timer)
    }
  }
}
