/**
 * Writes a file's chunks while its sender goes on, so that the network and the disk do not take turns. They wait in
 * buffers that are used again: the pieces in which they came would outlive V8's young generation, and the full
 * collections that follow cost more than the copy.
 */
import { CHUNK_BYTES } from '../../protocols/files.ts'
import { lengthOf } from './appender.ts'
import { borrowBuffer, returnBuffer } from './write-buffers.ts'

/** After a failure nothing more is written, so the file never has a gap. Every later call throws that failure. */
export class WriteBehind {
  readonly #write: (parts: Uint8Array[]) => Promise<void>
  readonly #waiting: Uint8Array[] = []
  #writing: Promise<void> | undefined
  #failure: { error: unknown } | undefined

  /** `write` is called for one batch at a time, and may not keep its parts. */
  constructor(write: (parts: Uint8Array[]) => Promise<void>) {
    this.#write = write
  }

  /** One call runs at a time. Only a whole chunk takes a buffer, so small files never wait for those of large ones. */
  async append(pieces: Uint8Array[]): Promise<void> {
    if (lengthOf(pieces) === CHUNK_BYTES) {
      this.#waiting.push(joinInto(await borrowBuffer(), pieces))
      this.#writing ??= this.#writeWaiting()
    } else {
      if (this.#writing) await this.#writing
      await this.#writeUnlessFailed(pieces)
    }
    this.#throwIfFailed()
  }

  /** Resolves once all that was appended is written. */
  async flush(): Promise<void> {
    await this.#writing
    this.#throwIfFailed()
  }

  async #writeWaiting(): Promise<void> {
    while (this.#waiting.length > 0) {
      const batch = this.#waiting.splice(0)
      await this.#writeUnlessFailed(batch)
      for (const buffer of batch) returnBuffer(buffer)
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

function joinInto(buffer: Uint8Array, pieces: Uint8Array[]): Uint8Array {
  let offset = 0
  for (const piece of pieces) {
    buffer.set(piece, offset)
    offset += piece.length
  }
  return buffer
}
