/**
 * A blob on its way into a store. It is hashed as it grows, never grows past its stated size,
 * and is published only when it matches its hash and is on disk. One caller writes at a time, and always closes it.
 */
import { createHash } from 'node:crypto'
import { createReadStream } from 'node:fs'
import { type FileHandle, open, rm } from 'node:fs/promises'
import type { Blob } from '../../protocols/files.ts'
import type { Sha256 } from '../../protocols/ids.ts'
import type { SpaceAccount } from './space-account.ts'
import { MismatchError } from './storage-errors.ts'

export const READ_BYTES = 1024 * 1024
/** A large file is synced as it grows. One sync at its end would take long, and hold up the database's commits. */
const SYNC_EVERY_BYTES = 32 * 1024 * 1024

export function lengthOf(pieces: Uint8Array[]): number {
  return pieces.reduce((sum, piece) => sum + piece.length, 0)
}

export interface IncomingOptions {
  path: string
  /** Undefined for content that nobody has hashed before. */
  sha256: Sha256 | undefined
  sizeBytes: number | undefined
  /** The limits that bind the file, if any. */
  space: SpaceAccount | undefined
  /** Moves the finished file from `path` into the store. */
  publish: (sha256: Sha256) => Promise<void>
}

export class IncomingFile {
  readonly #options: IncomingOptions
  readonly #handle: FileHandle
  #hash = createHash('sha256')
  #lengthBytes = 0
  readonly #unwritten: Uint8Array[] = []
  #reservedBytes = 0
  #unsyncedBytes = 0
  #syncing = Promise.resolve()

  private constructor(options: IncomingOptions, handle: FileHandle) {
    this.#options = options
    this.#handle = handle
  }

  /** Continues after whatever the file already holds. */
  static async open(options: IncomingOptions, signal?: AbortSignal): Promise<IncomingFile> {
    const file = new IncomingFile(options, await open(options.path, 'a'))
    try {
      await file.#resume(signal)
      return file
    } catch (error) {
      await file.close()
      throw error
    }
  }

  get lengthBytes(): number {
    return this.#lengthBytes
  }

  async append(pieces: Uint8Array[]): Promise<void> {
    this.add(pieces)
    await this.flush()
  }

  /** Checks and hashes them, and keeps them for the next `flush`. It may be called while one is under way. */
  add(pieces: Uint8Array[]): void {
    const { sizeBytes, space } = this.#options
    const addedBytes = lengthOf(pieces)
    const lengthBytes = this.#lengthBytes + addedBytes
    if (sizeBytes !== undefined && lengthBytes > sizeBytes) {
      throw new MismatchError(`the file is longer than its stated ${sizeBytes} bytes: send it again`)
    }
    this.#reserve(lengthBytes)
    space?.assertDisk(addedBytes)
    for (const piece of pieces) this.#hash.update(piece)
    this.#lengthBytes = lengthBytes
    this.#unwritten.push(...pieces)
  }

  /** After a failure the file must be closed, as its hash no longer matches what is on disk. */
  async flush(): Promise<void> {
    if (this.#unwritten.length > 0) await this.#write(this.#unwritten.splice(0))
  }

  async commit(): Promise<Blob> {
    const { sha256, sizeBytes = this.#lengthBytes, publish } = this.#options
    if (this.#lengthBytes !== sizeBytes) {
      throw new MismatchError(`the file ended after ${this.#lengthBytes} of its ${sizeBytes} bytes: send it again`)
    }
    const actual = this.#hash.digest('hex')
    if (sha256 !== undefined && actual !== sha256) {
      throw new MismatchError(`the file's SHA-256 is ${actual}, not ${sha256}: if it changed, hash and send it again`)
    }
    this.#syncing = this.#syncing.then(() => this.#handle.sync())
    await this.#syncing
    // From here on the store counts the file as its own.
    this.#release()
    await publish(actual)
    return { sha256: actual, sizeBytes }
  }

  async empty(): Promise<void> {
    this.#lengthBytes = 0
    this.#hash = createHash('sha256')
    await this.#handle.truncate(0)
  }

  /** What was appended but not committed stays on disk, to be continued. */
  async close(): Promise<void> {
    // After a failed sync the system may go on showing bytes that the disk never got, so that file is not kept.
    const [synced] = await Promise.allSettled([this.#syncing])
    this.#release()
    try {
      const { size } = await this.#handle.stat()
      if (size === 0 || synced.status === 'rejected') await rm(this.#options.path, { force: true })
    } finally {
      await this.#handle.close()
    }
  }

  async #write(pieces: Uint8Array[]): Promise<void> {
    const bytes = lengthOf(pieces)
    const { bytesWritten } = await this.#handle.writev(pieces)
    // A short write hides its cause, such as a full disk. Writing the rest brings it out.
    if (bytesWritten < bytes) await this.#handle.appendFile(Buffer.concat(pieces).subarray(bytesWritten))
    this.#unsyncedBytes += bytes
    if (this.#unsyncedBytes < SYNC_EVERY_BYTES) return
    this.#unsyncedBytes = 0
    // Writing goes on during a sync, so its failure is thrown only when the next one is due.
    await this.#syncing
    this.#syncing = this.#handle.datasync()
    this.#syncing.catch(() => {})
  }

  async #resume(signal: AbortSignal | undefined): Promise<void> {
    const { path, sizeBytes = 0, space } = this.#options
    const { size } = await this.#handle.stat()
    const keptBytes = size <= sizeBytes ? size : 0
    this.#reserve(sizeBytes)
    space?.assertDisk(sizeBytes - keptBytes)
    if (keptBytes < size) await this.empty()
    if (keptBytes === 0) return
    for await (const bytes of createReadStream(path, { highWaterMark: READ_BYTES, signal })) this.#hash.update(bytes)
    this.#lengthBytes = keptBytes
  }

  #reserve(totalBytes: number): void {
    if (totalBytes <= this.#reservedBytes) return
    this.#options.space?.reserve(totalBytes - this.#reservedBytes)
    this.#reservedBytes = totalBytes
  }

  #release(): void {
    this.#options.space?.release(this.#reservedBytes)
    this.#reservedBytes = 0
  }
}
