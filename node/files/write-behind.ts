/**
 * Writes a file while its sender goes on, so that the network and the disk do not take turns. The bytes wait in
 * buffers that are used again: the pieces in which they came would outlive V8's young generation, and the full
 * collections that follow cost more than the copy.
 */
import { CHUNK_BYTES } from '../../protocols/files.ts'
import { borrowBuffer, returnBuffer } from './write-buffers.ts'

/** After a failure nothing more is written, so the file never has a gap. Every later call throws that failure. */
export class WriteBehind {
  readonly #write: (parts: Uint8Array[]) => Promise<void>
  /** Each is full, but for the last. */
  readonly #waiting: { buffer: Uint8Array; length: number }[] = []
  #writing: Promise<void> | undefined
  #failure: { error: unknown } | undefined

  /** `write` is called for one batch at a time, and may not keep its parts. */
  constructor(write: (parts: Uint8Array[]) => Promise<void>) {
    this.#write = write
  }

  /** Resolves once the pieces are copied. One call runs at a time. */
  async append(pieces: Uint8Array[]): Promise<void> {
    this.#throwIfFailed()
    for (let rest of pieces) {
      while (rest.length > 0) {
        let last = this.#waiting.at(-1)
        if (!last || last.length === CHUNK_BYTES) {
          // What waits must be on its way first, or files could hold every buffer and all wait for one more.
          this.#startWriting()
          last = { buffer: await borrowBuffer(), length: 0 }
          this.#waiting.push(last)
        }
        const fitting = rest.subarray(0, CHUNK_BYTES - last.length)
        last.buffer.set(fitting, last.length)
        last.length += fitting.length
        rest = rest.subarray(fitting.length)
      }
    }
    this.#startWriting()
  }

  /** Resolves once all that was appended is written. */
  async flush(): Promise<void> {
    await this.#writing
    this.#throwIfFailed()
  }

  #startWriting(): void {
    if (this.#waiting.length > 0) this.#writing ??= this.#writeWaiting()
  }

  async #writeWaiting(): Promise<void> {
    while (this.#waiting.length > 0) {
      const batch = this.#waiting.splice(0)
      await this.#writeUnlessFailed(batch.map(({ buffer, length }) => buffer.subarray(0, length)))
      for (const { buffer } of batch) returnBuffer(buffer)
    }
    this.#writing = undefined
  }

  async #writeUnlessFailed(parts: Uint8Array[]): Promise<void> {
    try {
      if (!this.#failure) await this.#write(parts)
    } catch (error) {
      this.#failure = { error }
    }
  }

  #throwIfFailed(): void {
    if (this.#failure) throw this.#failure.error
  }
}
