/** Counts how much of one fetch has been asked for. Each of its requests carries that, so both ends can show it. */
import type { Blob, FetchProgress } from '../../protocols/files.ts'
import type { Sha256 } from '../../protocols/ids.ts'

/** A smaller fetch is over before anyone could look. */
const LEAST_COUNTED_BYTES = 1024 * 1024

export class FetchCounter {
  readonly #id: number
  readonly #totalBytes: number
  readonly #reached = new Map<Sha256, number>()
  #doneBytes = 0

  static of(id: number, blobs: Blob[]): FetchCounter | undefined {
    const sizes = new Map(blobs.map(({ sha256, sizeBytes }) => [sha256, sizeBytes]))
    const totalBytes = [...sizes.values()].reduce((sum, bytes) => sum + bytes, 0)
    return totalBytes >= LEAST_COUNTED_BYTES ? new FetchCounter(id, totalBytes) : undefined
  }

  private constructor(id: number, totalBytes: number) {
    this.#id = id
    this.#totalBytes = totalBytes
  }

  /** All of the file before `offset` is here or on its way. */
  reach(sha256: Sha256, offset: number): FetchProgress {
    this.#doneBytes += offset - (this.#reached.get(sha256) ?? 0)
    this.#reached.set(sha256, offset)
    return { id: this.#id, doneBytes: this.#doneBytes, totalBytes: this.#totalBytes }
  }
}
