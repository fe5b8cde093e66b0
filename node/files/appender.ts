/**
 * Adds bytes to a file's end, and syncs a large file as it grows: one sync at its end would take long, and hold up
 * the database's.
 *
 * The page cache is nearly always the quicker way to the disk. But where it must first reclaim each page, or get it
 * from a hypervisor, it can be slower than the disk itself. So a download times both ways, and takes the quicker.
 * It then passes the cache only where the disk is fast enough to make reading the file back cheap.
 */
import { constants } from 'node:fs'
import { type FileHandle, open } from 'node:fs/promises'
import { errorCode } from '../errors.ts'

/** After each, the file is synced and the way is chosen anew. */
const STRETCH_BYTES = 32 * 1024 * 1024
const PAGE_BYTES = 4096

type Way = 'cached' | 'direct'

export function lengthOf(pieces: Uint8Array[]): number {
  return pieces.reduce((sum, piece) => sum + piece.length, 0)
}

export class Appender {
  readonly #path: string
  readonly #cached: FileHandle
  #direct: FileHandle | undefined
  /** Over its last stretch. A way that is untried counts as the quickest. */
  readonly #msPerByte: Record<Way, number>
  #stretch = { way: 'cached' as Way, bytes: 0, ms: 0 }
  #syncing = Promise.resolve()

  /** `handle` has `path` open for appending, and stays the caller's to close. */
  constructor(path: string, handle: FileHandle, { mayPassCache }: { mayPassCache: boolean }) {
    this.#path = path
    this.#cached = handle
    this.#msPerByte = { cached: 0, direct: mayPassCache && constants.O_DIRECT ? 0 : Infinity }
  }

  async append(parts: Uint8Array[]): Promise<void> {
    const stretch = this.#stretch
    const bytes = lengthOf(parts)
    const startedMs = performance.now()
    const isDirect = stretch.way === 'direct' && parts.every((part) => part.length % PAGE_BYTES === 0)
    const { bytesWritten } = await (isDirect ? this.#writeDirect(parts) : this.#cached.writev(parts))
    // A short write hides its cause, such as a full disk. Writing the rest brings it out.
    if (bytesWritten < bytes) await this.#cached.appendFile(Buffer.concat(parts).subarray(bytesWritten))
    stretch.ms += performance.now() - startedMs
    stretch.bytes += bytes
    if (stretch.bytes >= STRETCH_BYTES) await this.#endStretch()
  }

  /** Resolves once all that was appended is on disk. */
  async sync(): Promise<void> {
    await this.#syncing
    await this.#cached.sync()
  }

  async close(): Promise<void> {
    await this.#direct?.close()
  }

  /** Some file systems refuse it, and most do if the file's end is not at a page's. */
  async #writeDirect(parts: Uint8Array[]): Promise<{ bytesWritten: number }> {
    try {
      this.#direct ??= await open(this.#path, constants.O_WRONLY | constants.O_APPEND | constants.O_DIRECT)
      return await this.#direct.writev(parts)
    } catch (error) {
      if (errorCode(error) !== 'EINVAL') throw error
      this.#msPerByte.direct = Infinity
      this.#stretch.way = 'cached'
      return this.#cached.writev(parts)
    }
  }

  /** Waits only for the sync before. This one's failure comes out at the next. */
  async #endStretch(): Promise<void> {
    const { way, bytes, ms } = this.#stretch
    this.#msPerByte[way] = ms / bytes
    this.#stretch = { way: this.#msPerByte.direct < this.#msPerByte.cached ? 'direct' : 'cached', bytes: 0, ms: 0 }
    await this.#syncing
    this.#syncing = this.#cached.datasync()
    this.#syncing.catch(() => {})
  }
}
