/**
 * A remote worker's files. Each is kept while an attempt holds it. After that an output is deleted at once, and an
 * input stays for the next task, until it has been unused for an hour or its room is needed.
 * A tree of software stays unpacked for as long as its index is kept.
 */

import type { Checkpoint } from '../../../../protocols/checkpoint.ts'
import type { Blob } from '../../../../protocols/files.ts'
import type { AttemptId, Sha256 } from '../../../../protocols/ids.ts'
import type { SiteFolder } from '../../../base/site-folder.ts'
import { removeAbandoned, removeUnpacked, unpackedIn } from '../../../execution/software/unpacked-trees.ts'
import { BlobStore } from '../../../files/blob-store.ts'

const CACHE_MS = 3_600_000

type Holder = AttemptId | Checkpoint

export class FileCache {
  readonly blobs: BlobStore
  readonly #held = new Map<Holder, Set<Sha256>>()
  /** When each input was last wanted. */
  readonly #inputs = new Map<Sha256, number>()

  /** Attempts that an earlier process started. Any unpacked tree may be theirs. */
  readonly #inherited = new Set<Holder>()
  readonly #software: string

  static async open({ blobs, software }: Pick<SiteFolder, 'blobs' | 'software'>): Promise<FileCache> {
    const cache: FileCache = new FileCache(await BlobStore.open(blobs, { reclaim: () => cache.makeRoom() }), software)
    for await (const { sha256 } of cache.blobs.list()) cache.#inputs.set(sha256, Date.now())
    return cache
  }

  private constructor(blobs: BlobStore, software: string) {
    this.blobs = blobs
    this.#software = software
  }

  /** For each attempt that the worker process turns out to have. */
  inherit(attempt: AttemptId): void {
    if (!this.#held.has(attempt)) this.#inherited.add(attempt)
  }

  holdInputs(attempt: AttemptId, inputs: Blob[]): void {
    for (const input of inputs) {
      this.hold(attempt, input)
      this.#inputs.set(input.sha256, Date.now())
    }
  }

  hold(holder: Holder, { sha256 }: Blob): void {
    this.#held.set(holder, (this.#held.get(holder) ?? new Set<Sha256>()).add(sha256))
  }

  isHeld(sha256: Sha256): boolean {
    for (const hashes of this.#held.values()) if (hashes.has(sha256)) return true
    return false
  }

  release(holder: Holder): void {
    const hashes = this.#held.get(holder) ?? []
    this.#held.delete(holder)
    this.#inherited.delete(holder)
    for (const sha256 of hashes) {
      if (this.#inputs.has(sha256)) this.#inputs.set(sha256, Date.now())
      else if (!this.isHeld(sha256)) this.blobs.remove(sha256)
    }
  }

  /** A file that an attempt still holds is deleted when the attempt releases it. */
  discard(hashes: Sha256[]): void {
    for (const sha256 of hashes) if (this.#inputs.delete(sha256) && !this.isHeld(sha256)) this.blobs.discard(sha256)
    this.#dropUnpacked()
  }

  makeRoom(): void {
    this.#dropInputs(Infinity)
  }

  async sweep(): Promise<void> {
    this.#dropInputs(Date.now() - CACHE_MS)
    await this.blobs.dropStalePartials(CACHE_MS)
    await removeAbandoned(this.#software)
  }

  #dropInputs(beforeMs: number): void {
    for (const [sha256, wantedAtMs] of this.#inputs) {
      if (wantedAtMs >= beforeMs || this.isHeld(sha256)) continue
      this.blobs.remove(sha256)
      this.#inputs.delete(sha256)
    }
    this.#dropUnpacked()
  }

  #dropUnpacked(): void {
    for (const sha256 of this.#inherited.size > 0 ? [] : unpackedIn(this.#software)) {
      if (!this.#inputs.has(sha256) && !this.isHeld(sha256)) removeUnpacked(this.#software, sha256).catch(() => {})
    }
  }
}
