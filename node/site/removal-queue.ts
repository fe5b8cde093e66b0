/** Files that have lost a holder. They are looked at a slice of time at once, as removing many would silence the node. */
import '../base/polyfill.ts'
import type { Sha256 } from '../../protocols/ids.ts'

const SLICE_MS = 20

export class RemovalQueue {
  readonly #remove: (sha256: Sha256) => void
  readonly #waiting = new Set<Sha256>()
  #later: { immediate: NodeJS.Immediate; emptied: PromiseWithResolvers<void> } | undefined

  /** `remove` must check that the file is still unwanted, and never throws. */
  constructor(remove: (sha256: Sha256) => void) {
    this.#remove = remove
  }

  /** Undefined if nothing waits. */
  get emptied(): Promise<void> | undefined {
    return this.#later?.emptied.promise
  }

  /** A few are gone when this returns. */
  add(hashes: Iterable<Sha256>): void {
    for (const sha256 of hashes) this.#waiting.add(sha256)
    if (!this.#later) this.#work(SLICE_MS)
  }

  /** Removes all at once, for when the room is needed or the node stops. */
  flush(): void {
    this.#work(Number.POSITIVE_INFINITY)
  }

  #work(forMs: number): void {
    const untilMs = performance.now() + forMs
    for (const sha256 of this.#waiting) {
      this.#waiting.delete(sha256)
      this.#remove(sha256)
      if (performance.now() > untilMs) break
    }
    clearImmediate(this.#later?.immediate)
    if (this.#waiting.size > 0) {
      const emptied = this.#later?.emptied ?? Promise.withResolvers<void>()
      this.#later = { immediate: setImmediate(() => this.#work(SLICE_MS)), emptied }
    } else {
      this.#later?.emptied.resolve()
      this.#later = undefined
    }
  }
}
