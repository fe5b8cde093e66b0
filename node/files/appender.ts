/**
 * Adds bytes to a file's end, and syncs a large file as it grows: one sync at its end would take long, and hold up
 * the database's.
 *
 * The page cache is nearly always the quicker way to the disk. But where it must first reclaim each page, or get it
 * from a hypervisor, it can be slower than the disk itself. So both ways are timed, and whole chunks take the quicker.
 */
import { constants } from 'node:fs'
import { type FileHandle, open } from 'node:fs/promises'
import { CHUNK_BYTES } from '../../protocols/files.ts'
import { errorCode } from '../base/errors.ts'

/** After each, the file is synced and the way is chosen anew. */
const STRETCH_BYTES = 32 * 1024 * 1024
/** One stretch in so many takes the slower way, which may only have had a bad moment. */
const RETRY_EVERY = 16

type Way = 'cached' | 'direct'

export function lengthOf(pieces: Uint8Array[]): number {
  return pieces.reduce((sum, piece) => sum + piece.length, 0)
}

export class Appender {
  readonly #path: string
  readonly #cached: FileHandle
  #direct: FileHandle | undefined
  #mayGoDirect = constants.O_DIRECT !== undefined
  /** Over its last stretch. A way that is untried counts as the quickest. */
  readonly #msPerByte: Record<Way, number> = { cached: 0, direct: 0 }
  #stretch = { number: 0, way: 'cached' as Way, bytes: 0, ms: 0 }
  #syncing = Promise.resolve()

  /** `handle` has `path` open for appending, and stays the caller's to close. */
  constructor(path: string, handle: FileHandle) {
    this.#path = path
    this.#cached = handle
  }

  async append(parts: Uint8Array[]): Promise<void> {
    const stretch = this.#stretch
    const bytes = lengthOf(parts)
    const isDirect = this.#mayGoDirect && stretch.way === 'direct' && parts.every((part) => part.length === CHUNK_BYTES)
    const startedMs = performance.now()
    const { bytesWritten } = await (isDirect ? this.#writeDirect(parts) : this.#cached.writev(parts))
    // A short write hides its cause, such as a full disk. Writing the rest brings it out.
    if (bytesWritten < bytes) await this.#cached.appendFile(Buffer.concat(parts).subarray(bytesWritten))
    stretch.ms += performance.now() - startedMs
    stretch.bytes += bytes
    if (stretch.bytes >= STRETCH_BYTES) await this.#endStretch()
  }

  /** Resolves once all that was appended is on disk. */
  sync(): Promise<void> {
    this.#syncing = this.#syncing.then(() => this.#cached.sync())
    return this.#syncing
  }

  /**
   * False if a sync has failed. The system tells that once only, and may go on showing bytes that the disk never got,
   * so such a file must not be continued.
   */
  async close(): Promise<boolean> {
    const [synced] = await Promise.allSettled([this.#syncing, this.#direct?.close()])
    return synced.status === 'fulfilled'
  }

  /** Some file systems refuse this, and most do unless the file ends at a page's end. */
  async #writeDirect(parts: Uint8Array[]): Promise<{ bytesWritten: number }> {
    try {
      this.#direct ??= await open(this.#path, constants.O_WRONLY | constants.O_APPEND | constants.O_DIRECT)
      return await this.#direct.writev(parts)
    } catch (error) {
      if (this.#direct && !['EINVAL', 'ENOTSUP'].includes(errorCode(error) ?? '')) throw error
      this.#mayGoDirect = false
      return this.#cached.writev(parts)
    }
  }

  /** Waits only for the sync before. This one's failure comes out at the next. */
  async #endStretch(): Promise<void> {
    const { number, way, bytes, ms } = this.#stretch
    this.#msPerByte[way] = ms / bytes
    const { cached, direct } = this.#msPerByte
    const [quicker, slower]: [Way, Way] = direct < cached ? ['direct', 'cached'] : ['cached', 'direct']
    this.#stretch = { number: number + 1, way: (number + 1) % RETRY_EVERY === 0 ? slower : quicker, bytes: 0, ms: 0 }
    await this.#syncing
    this.#syncing = this.#cached.datasync()
    this.#syncing.catch(() => {})
  }
}
