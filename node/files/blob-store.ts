/**
 * A site's files by content hash. Only the node's process writes here.
 * A blob that `sizeOf` shows is whole, matched its hash when it came, and survives a power cut. The empty one is
 * always there, and needs no file.
 *
 * Beside the blobs lie `incoming/`, for writes that die with the process, and `partial/`, for downloads that outlive it.
 */

import { randomUUID } from 'node:crypto'
import { createReadStream, mkdirSync, renameSync, rmSync, statSync, utimesSync } from 'node:fs'
import { link, lstat, mkdir, open, opendir, readdir, rm } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import type { Readable } from 'node:stream'
import { setTimeout as delay } from 'node:timers/promises'
import type { Blob } from '../../protocols/files.ts'
import { Sha256 } from '../../protocols/ids.ts'
import { EMPTY_SHA256 } from '../../protocols/tree.ts'
import { getOrAdd } from '../../src/model/collections/multimap.ts'
import { errorCode } from '../base/errors.ts'
import { blobPath } from './blob-path.ts'
import { FolderSync, syncPath } from './disk-sync.ts'
import { hashFile } from './hash-file.ts'
import { IncomingFile, READ_BYTES } from './incoming-file.ts'
import { SpaceAccount, type SpaceOptions, type Usage } from './space-account.ts'
import { explainFullDisk, MismatchError, StorageFullError } from './storage-errors.ts'

/** A store that takes longer to count opens with its usage still too low. */
const COUNT_WAIT_MS = 250

export interface StoredBlob extends Blob {
  /** When it was last put, adopted, received or touched. */
  storedAtMs: number
}

export class BlobStore {
  readonly #dir: string
  readonly #incoming: string
  readonly #partial: string
  readonly #space: SpaceAccount
  readonly #rootSync: FolderSync
  /** The blob folders whose own names are known to be on disk. */
  readonly #folderSyncs = new Map<string, FolderSync>()
  /** In place, but hidden until their folder is synced. */
  readonly #unsynced = new Set<Sha256>()
  readonly #receiving = new Set<Sha256>()

  private constructor(dir: string, options: SpaceOptions) {
    this.#dir = dir
    this.#incoming = join(dir, 'incoming')
    this.#partial = join(dir, 'partial')
    this.#space = new SpaceAccount(dir, options)
    this.#rootSync = new FolderSync(dir)
  }

  static async open(dir: string, options: SpaceOptions = {}): Promise<BlobStore> {
    const store = new BlobStore(dir, options)
    await store.#writing(() => store.#recover())
    await Promise.race([store.#space.count(store.list()), delay(COUNT_WAIT_MS, undefined, { ref: false })])
    return store
  }

  sizeOf(sha256: Sha256): number | undefined {
    if (sha256 === EMPTY_SHA256) return 0
    if (this.#unsynced.has(sha256)) return undefined
    return statSync(blobPath(this.#dir, sha256), { throwIfNoEntry: false })?.size
  }

  /** As `sizeOf`, and marks the blob as just stored: the collector then spares it while its new use is recorded. */
  touch(sha256: Sha256): number | undefined {
    const sizeBytes = this.sizeOf(sha256)
    const now = new Date()
    const path = blobPath(this.#dir, sha256)
    // While a task shares the file, its date is the input's.
    if (sizeBytes && statSync(path).nlink === 1) utimesSync(path, now, now)
    return sizeBytes
  }

  /**
   * Stores `source`, or throws MismatchError or StorageFullError. A blob that is already there is read
   * and replaced all the same: that proves that the sender has it, and heals a damaged copy.
   */
  put(sha256: Sha256, source: AsyncIterable<Uint8Array>, sizeBytes?: number): Promise<Blob> {
    return this.#writing(async () => {
      const storedBytes = this.sizeOf(sha256)
      if (storedBytes === undefined || storedBytes !== sizeBytes) {
        return this.#copyIn(sha256, source, sizeBytes, this.#space)
      }
      // The second copy takes disk space for a moment, but none of the quota.
      this.#space.assertDisk(storedBytes)
      return this.#copyIn(sha256, source, storedBytes, undefined)
    })
  }

  /** As `put`, for content whose hash is known only once it has all come. */
  putUnhashed(source: AsyncIterable<Uint8Array>, sizeBytes?: number): Promise<Blob> {
    return this.#writing(() => this.#copyIn(undefined, source, sizeBytes, this.#space))
  }

  /** Takes in a worker's output, which is already hashed. No quota applies: a result must never be dropped. */
  adopt(file: string, { sha256, sizeBytes }: Blob): Promise<void> {
    return this.#writing(async () => {
      const stats = await lstat(file)
      if (!stats.isFile() || stats.size !== sizeBytes) {
        throw new MismatchError(`${file} is no longer a regular file of ${sizeBytes} bytes`)
      }
      if (this.touch(sha256) === sizeBytes && (await this.verify(sha256))) return
      // Through another link, or by another account, the file could be changed after it has become a blob.
      const exclusive = stats.nlink === 1 && stats.uid === process.getuid?.()
      if (exclusive && (await this.#linkIn(file, sha256))) return
      await this.#copyIn(sha256, readLazily(file), sizeBytes, undefined)
    })
  }

  /**
   * Lends `download` the blob's partial file, to continue and commit. What it leaves uncommitted is kept
   * for the next time, even across a crash. One download of a hash runs at a time.
   */
  async receive(blob: Blob, signal: AbortSignal, download: (file: IncomingFile) => Promise<void>): Promise<void> {
    const { sha256, sizeBytes } = blob
    if (this.#receiving.has(sha256)) throw new Error(`${sha256} is already being received`)
    this.#receiving.add(sha256)
    const path = join(this.#partial, sha256)
    const publish = (): Promise<void> => this.#publish(path, sha256)
    let file: IncomingFile | undefined
    try {
      file = await IncomingFile.open({ path, sha256, sizeBytes, space: this.#space, publish }, signal)
      await download(file)
    } catch (cause) {
      const error = explainFullDisk(cause, this.#dir)
      // A download that filled the disk gives the space back to the work that can still finish.
      if (file && error instanceof StorageFullError) await rm(path, { force: true })
      throw error
    } finally {
      await Promise.resolve(file?.close()).finally(() => this.#receiving.delete(sha256))
    }
  }

  /** As in `fs.createReadStream`, `end` is the last byte's offset, and a missing blob is the stream's ENOENT error. */
  read(sha256: Sha256, { end }: { end?: number } = {}): Readable {
    return createReadStream(blobPath(this.#dir, sha256), { end, highWaterMark: READ_BYTES })
  }

  /** Shorter than `bytes` if the blob ends sooner. A missing blob is an ENOENT error. */
  async readPart(sha256: Sha256, offset: number, bytes: number): Promise<Buffer> {
    if (sha256 === EMPTY_SHA256) return Buffer.alloc(0)
    return readRange(blobPath(this.#dir, sha256), offset, bytes)
  }

  /** As `readPart`, from a download. Undefined unless that has got so far. */
  async readPartial(sha256: Sha256, offset: number, bytes: number): Promise<Buffer | undefined> {
    const path = join(this.#partial, sha256)
    if ((statSync(path, { throwIfNoEntry: false })?.size ?? 0) < offset + bytes) return undefined
    const part = await readRange(path, offset, bytes).catch(() => undefined)
    return part?.length === bytes ? part : undefined
  }

  /** Whether the blob is there and still matches its hash. A damaged one is removed. */
  async verify(sha256: Sha256): Promise<boolean> {
    if (sha256 === EMPTY_SHA256) return true
    const path = blobPath(this.#dir, sha256)
    const inode = (): bigint | undefined => statSync(path, { bigint: true, throwIfNoEntry: false })?.ino
    const checked = inode()
    const found = await hashFile(path).catch((error) => {
      if (errorCode(error) !== 'ENOENT') throw error
    })
    if (!found) return false
    if (inode() !== checked) return this.verify(sha256)
    if (found.sha256 === sha256) return true
    this.remove(sha256)
    return false
  }

  remove(sha256: Sha256): void {
    this.#space.book(sha256, (path) => rmSync(path, { force: true }))
  }

  /** As `remove`, with what may have come of it in a download that was cut off. */
  discard(sha256: Sha256): void {
    this.remove(sha256)
    if (!this.#receiving.has(sha256)) rmSync(join(this.#partial, sha256), { force: true })
  }

  /** Each entry is read just as it is yielded, so a collector that decides at once never acts on a stale time. */
  async *list(): AsyncIterable<StoredBlob> {
    for (const folder of await this.#folders()) {
      for await (const { name: sha256 } of await opendir(folder)) {
        if (!Sha256.safeParse(sha256).success || this.#unsynced.has(sha256)) continue
        const stats = statSync(blobPath(this.#dir, sha256), { throwIfNoEntry: false })
        if (stats) yield { sha256, sizeBytes: stats.size, storedAtMs: stats.nlink > 1 ? Date.now() : stats.mtimeMs }
      }
    }
  }

  /** Removes the partial downloads that have not grown for this long. */
  async dropStalePartials(olderThanMs: number): Promise<void> {
    for await (const { name } of await opendir(this.#partial)) {
      const path = join(this.#partial, name)
      const stats = statSync(path, { throwIfNoEntry: false })
      if (stats && !this.#receiving.has(name) && Date.now() - stats.mtimeMs > olderThanMs) rmSync(path)
    }
  }

  usage(): Usage {
    return this.#space.usage()
  }

  /** Throws StorageFullError unless both the quota and the disk have room for this much more. */
  assertRoom(bytes: number): void {
    this.#space.assertRoom(bytes)
  }

  async #recover(): Promise<void> {
    await mkdir(this.#partial, { recursive: true })
    await mkdir(this.#incoming, { recursive: true })
    for (const name of await readdir(this.#incoming)) await rm(join(this.#incoming, name))
    // A process that was killed may have put a blob in place without syncing its folder.
    await Promise.all([dirname(this.#dir), this.#dir, ...(await this.#folders())].map(syncPath))
  }

  async #folders(): Promise<string[]> {
    const names = await readdir(this.#dir)
    return names.filter((name) => /^[0-9a-f]{2}$/.test(name)).map((name) => join(this.#dir, name))
  }

  async #copyIn(
    sha256: Sha256 | undefined,
    source: AsyncIterable<Uint8Array>,
    sizeBytes: number | undefined,
    space: SpaceAccount | undefined,
  ): Promise<Blob> {
    const path = join(this.#incoming, randomUUID())
    const publish = (actual: Sha256): Promise<void> => this.#publish(path, actual)
    const file = await IncomingFile.open({ path, sha256, sizeBytes, space, publish })
    try {
      for await (const bytes of source) await file.append([bytes])
      return await file.commit()
    } catch (error) {
      await rm(path, { force: true })
      throw error
    } finally {
      await file.close()
    }
  }

  /** False when the file cannot be linked, as from another device. */
  async #linkIn(file: string, sha256: Sha256): Promise<boolean> {
    const path = join(this.#incoming, randomUUID())
    try {
      await link(file, path)
    } catch {
      return false
    }
    try {
      await syncPath(path)
      await this.#publish(path, sha256)
      return true
    } finally {
      await rm(path, { force: true })
    }
  }

  /** Books the file before its first `await`, so that its bytes are counted against the quota at every moment. */
  async #publish(file: string, sha256: Sha256): Promise<void> {
    const folder = dirname(blobPath(this.#dir, sha256))
    const isNew = this.sizeOf(sha256) === undefined
    const now = new Date()
    utimesSync(file, now, now)
    mkdirSync(folder, { recursive: true })
    this.#space.book(sha256, (path) => renameSync(file, path))
    if (isNew) this.#unsynced.add(sha256)
    await this.#syncFolder(folder)
    this.#unsynced.delete(sha256)
  }

  async #syncFolder(folder: string): Promise<void> {
    if (!this.#folderSyncs.has(folder)) await this.#rootSync.sync()
    await getOrAdd(this.#folderSyncs, folder, () => new FolderSync(folder)).sync()
  }

  async #writing<T>(write: () => Promise<T>): Promise<T> {
    try {
      return await write()
    } catch (error) {
      throw explainFullDisk(error, this.#dir)
    }
  }
}

async function readRange(path: string, offset: number, bytes: number): Promise<Buffer> {
  const file = await open(path)
  try {
    const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(bytes), 0, bytes, offset)
    return buffer.subarray(0, bytesRead)
  } finally {
    await file.close()
  }
}

/** A stream that is opened before anyone reads it would have nobody to hear its errors. */
async function* readLazily(file: string): AsyncIterable<Uint8Array> {
  yield* createReadStream(file, { highWaterMark: READ_BYTES })
}
