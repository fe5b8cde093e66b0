/**
 * A blob on its way into a store. It is hashed as it grows, never grows past its stated size,
 * and is published only when it matches its hash and is on disk. One caller writes at a time, and always closes it.
 */
import { createHash } from 'node:crypto'
import { createReadStream } from 'node:fs'
import { type FileHandle, open, rm } from 'node:fs/promises'
import type { Blob } from '../../protocols/files.ts'
import type { Sha256 } from '../../protocols/ids.ts'
import { Appender, lengthOf } from './appender.ts'
import type { Space } from './space.ts'
import { MismatchError } from './storage-errors.ts'
import { WriteBehind } from './write-behind.ts'

export const READ_BYTES = 1024 * 1024

export interface Arrival {
  path: string
  sha256: Sha256
  sizeBytes: number | undefined
  /** The limits that bind the file, if any. */
  space: Space | undefined
  /** Moves the finished file from `path` into the store. */
  publish: () => Promise<void>
}

export class IncomingFile {
  readonly #arrival: Arrival
  readonly #handle: FileHandle
  readonly #appender: Appender
  readonly #writer = new WriteBehind((parts) => this.#appender.append(parts))
  #hash = createHash('sha256')
  #lengthBytes = 0
  #promisedBytes = 0

  private constructor(arrival: Arrival, handle: FileHandle) {
    this.#arrival = arrival
    this.#handle = handle
    this.#appender = new Appender(arrival.path, handle)
  }

  /** Continues after whatever the file already holds. */
  static async open(arrival: Arrival, signal?: AbortSignal): Promise<IncomingFile> {
    const file = new IncomingFile(arrival, await open(arrival.path, 'a'))
    try {
      await file.#takeUp(signal)
      return file
    } catch (error) {
      await file.close()
      throw error
    }
  }

  get lengthBytes(): number {
    return this.#lengthBytes
  }

  /** A failure of the disk may come out only at a later call. */
  async append(pieces: Uint8Array[]): Promise<void> {
    const { sizeBytes, space } = this.#arrival
    const addedBytes = lengthOf(pieces)
    const lengthBytes = this.#lengthBytes + addedBytes
    if (sizeBytes !== undefined && lengthBytes > sizeBytes) {
      throw new MismatchError(`the file is longer than its stated ${sizeBytes} bytes: send it again`)
    }
    this.#promise(lengthBytes)
    space?.assertDisk(addedBytes)
    const writing = this.#writer.append(pieces)
    for (const piece of pieces) this.#hash.update(piece)
    this.#lengthBytes = lengthBytes
    await writing
  }

  async commit(): Promise<Blob> {
    const { sha256, sizeBytes = this.#lengthBytes, publish } = this.#arrival
    if (this.#lengthBytes !== sizeBytes) {
      throw new MismatchError(`the file ended after ${this.#lengthBytes} of its ${sizeBytes} bytes: send it again`)
    }
    const actual = this.#hash.digest('hex')
    if (actual !== sha256) {
      throw new MismatchError(`the file's SHA-256 is ${actual}, not ${sha256}: if it changed, hash and send it again`)
    }
    await this.#writer.flush()
    await this.#appender.sync()
    // From here on the store counts the file as its own.
    this.#release()
    await publish()
    return { sha256, sizeBytes }
  }

  async empty(): Promise<void> {
    await this.#writer.flush()
    this.#lengthBytes = 0
    this.#hash = createHash('sha256')
    await this.#handle.truncate(0)
  }

  /** What was appended but not committed stays on disk, to be continued. */
  async close(): Promise<void> {
    // A write that failed leaves the file shorter, and no less fit to be continued.
    await this.#writer.flush().catch(() => {})
    const isSound = await this.#appender.close()
    this.#release()
    try {
      const { size } = await this.#handle.stat()
      if (size === 0 || !isSound) await rm(this.#arrival.path, { force: true })
    } finally {
      await this.#handle.close()
    }
  }

  async #takeUp(signal: AbortSignal | undefined): Promise<void> {
    const { path, sizeBytes = 0, space } = this.#arrival
    const { size } = await this.#handle.stat()
    const keptBytes = size <= sizeBytes ? size : 0
    this.#promise(sizeBytes)
    space?.assertDisk(sizeBytes - keptBytes)
    if (keptBytes < size) await this.empty()
    if (keptBytes === 0) return
    for await (const bytes of createReadStream(path, { highWaterMark: READ_BYTES, signal })) this.#hash.update(bytes)
    this.#lengthBytes = keptBytes
  }

  #promise(totalBytes: number): void {
    if (totalBytes <= this.#promisedBytes) return
    this.#arrival.space?.promise(totalBytes - this.#promisedBytes)
    this.#promisedBytes = totalBytes
  }

  #release(): void {
    this.#arrival.space?.release(this.#promisedBytes)
    this.#promisedBytes = 0
  }
}
