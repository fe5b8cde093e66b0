/**
 * A store's account of its space: what it holds, what it has reserved for files on their way, and what the disk has left.
 * The store is in use while it is first counted, and each blob is counted exactly once all the same.
 */
import { statfsSync, statSync } from 'node:fs'
import type { Blob } from '../../protocols/files.ts'
import type { Sha256 } from '../../protocols/ids.ts'
import { formatSize } from '../../protocols/units.ts'
import { blobPath } from './blob-path.ts'
import { FREE_THE_DISK, StorageFullError } from './storage-errors.ts'

/** Files never take the last of a disk, so that the database stays writable. */
export const RESERVE_BYTES = 32 * 1024 * 1024

export interface Usage {
  usedBytes: number
  quotaBytes: number | null
  /** On the disk, whatever the quota. */
  freeBytes: number
}

export interface SpaceOptions {
  quotaBytes?: number
  /** Removes the blobs that can be spared. It is called once before each refusal. */
  reclaim?: () => void
}

export class SpaceAccount {
  readonly #dir: string
  readonly #quotaBytes: number | null
  readonly #reclaim: SpaceOptions['reclaim']
  #usedBytes = 0
  #reservedBytes = 0
  /** The blobs that `#usedBytes` covers, until it covers all. */
  #counted: Set<Sha256> | undefined = new Set()

  constructor(dir: string, { quotaBytes, reclaim }: SpaceOptions = {}) {
    this.#dir = dir
    this.#quotaBytes = quotaBytes ?? null
    this.#reclaim = reclaim
  }

  async count(blobs: AsyncIterable<Blob>): Promise<void> {
    for await (const { sha256, sizeBytes } of blobs) this.#countOnce(sha256, sizeBytes)
    this.#counted = undefined
  }

  /** Runs `change`, which adds, replaces or removes a blob's file, and books the difference. */
  book(sha256: Sha256, change: (path: string) => void): void {
    const path = blobPath(this.#dir, sha256)
    const sizeNow = (): number => statSync(path, { throwIfNoEntry: false })?.size ?? 0
    const before = sizeNow()
    this.#countOnce(sha256, before)
    change(path)
    this.#usedBytes += sizeNow() - before
  }

  /** Holds part of the quota for a file on its way, so that several together cannot pass it. */
  reserve(bytes: number): void {
    this.#assertQuota(bytes)
    this.#reservedBytes += bytes
  }

  release(bytes: number): void {
    this.#reservedBytes -= bytes
  }

  assertRoom(bytes: number): void {
    this.#assertQuota(bytes)
    this.assertDisk(bytes)
  }

  assertDisk(bytes: number): void {
    if (this.#makeRoom(() => freeDiskBytes(this.#dir) - bytes >= RESERVE_BYTES)) return
    throw new StorageFullError(
      `the disk that holds ${this.#dir} is too full (${formatSize(freeDiskBytes(this.#dir))} free, ` +
        `${formatSize(bytes + RESERVE_BYTES)} needed): ${FREE_THE_DISK}`,
    )
  }

  usage(): Usage {
    return { usedBytes: this.#usedBytes, quotaBytes: this.#quotaBytes, freeBytes: freeDiskBytes(this.#dir) }
  }

  #assertQuota(bytes: number): void {
    const quotaBytes = this.#quotaBytes
    const takenBytes = (): number => this.#usedBytes + this.#reservedBytes
    if (quotaBytes === null || this.#makeRoom(() => takenBytes() + bytes <= quotaBytes)) return
    const wanted = bytes > 0 ? `, ${formatSize(bytes)} more needed` : ''
    throw new StorageFullError(
      `the site's storage quota of ${formatSize(quotaBytes)} leaves no room (${formatSize(takenBytes())} in use` +
        `${wanted}): remove ended jobs with \`peerbatch delete\`, or raise storage.quota in site.yaml`,
    )
  }

  #makeRoom(fits: () => boolean): boolean {
    if (fits()) return true
    this.#reclaim?.()
    return fits()
  }

  #countOnce(sha256: Sha256, sizeBytes: number): void {
    if (!this.#counted || this.#counted.has(sha256)) return
    this.#counted.add(sha256)
    this.#usedBytes += sizeBytes
  }
}

export function freeDiskBytes(dir: string): number {
  const { bavail, bsize } = statfsSync(dir)
  return bavail * bsize
}
